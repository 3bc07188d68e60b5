"""Spending a budget unevenly: successive halving, and population-based training."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from rljax.core.backend import is_key
from rljax.core.checks import as_size
from rljax.core.fields import POSITIVE
from rljax.runs.experiment import Experiment
from rljax.runs.identity import digest
from rljax.runs.jobs import Job
from rljax.runs.programs import Member, Trial
from rljax.runs.results import Run, SweepResult
from rljax.runs.settings import Layout, Space, configured

if TYPE_CHECKING:
    import pandas as pd


def successive_halving(
    algo: Any,
    env: Any,
    grid: Space,
    *,
    steps: int,
    seeds: int | Iterable[int] = 4,
    rounds: int = 3,
    factor: int = 3,
    eval_episodes: int = 16,
    **options: Any,
) -> SweepResult:
    """Run all settings briefly, and go on with the best 1/`factor` for `factor` times as long.

    Settings are ranked by their mean return over seeds, those with diverged runs last. The last
    round ends at `steps`, and only the settings that reach it have a `final_return`.
    `data["steps"]` shows what each run was given. Jamieson and Talwalkar (2016).

    Args:
        options: As for `sweep`, as are `grid`, `seeds` and `eval_episodes`.
    """
    steps, rounds = as_size("steps", steps), as_size("rounds", rounds)
    factor, trial = as_size("factor", factor, 2), Trial(as_size("eval_episodes", eval_episodes))
    with Experiment("halving", algo, env, Layout.of(grid, seeds), options) as experiment:
        count = len(experiment.layout.seeds)
        alive = [experiment.jobs[i : i + count] for i in range(0, len(experiment.jobs), count)]
        for left in reversed(range(rounds)):
            keep_states = left > 0 and experiment.options.directory is None
            jobs = [job for setting in alive for job in setting]
            experiment.advance([-(-steps // factor**left)], trial, jobs, keep_states=keep_states)
            alive.sort(key=_rank)
            survivors = math.ceil(len(alive) / factor)
            for job in (job for setting in alive[survivors:] for job in setting):
                job.state = None
            del alive[survivors:]
        return experiment.result()


def _rank(jobs: Sequence[Job]) -> tuple[int, float]:
    """Lower is better."""
    sound = [job.score for job in jobs if not math.isnan(job.score)]
    return -len(sound), -float(np.mean(sound)) if sound else 0.0


class Population(NamedTuple):
    """The outcome of `population_based_training`.

    Attributes:
        best: The agent with the best score in the last round.
        agents: All of them, with their last settings. Each history is that of its ancestors.
        lineage: A row per round and agent: the step, its score and setting, and the `parent` whose
            state it began the round with.
    """

    best: Run
    agents: SweepResult
    lineage: "pd.DataFrame"


def population_based_training(
    algo: Any,
    env: Any,
    grid: Space,
    *,
    steps: int,
    interval: int = 2000,
    replaced: int | None = None,
    factors: Sequence[float] = (0.7, 1.5),
    mutate: Sequence[str] | None = None,
    seed: int = 0,
    eval_episodes: int = 16,
    **options: Any,
) -> Population:
    """Train one agent per setting. Every `interval` steps, the worst copy the best, and mutate.

    All are scored on the same episodes, new in each round, and NaN ranks last. A copy takes the
    state and the setting of its parent, with new random keys. Jaderberg et al. (2017).

    Args:
        grid: The agents' first settings, as for `sweep`. They may differ in numbers only.
        steps: For each agent.
        replaced: How many are replaced in each round. By default a quarter.
        factors: A copy multiplies each mutable field by one of these, if the field allows it.
        mutate: The mutable fields. By default those in `grid`.
        options: As for `sweep`.
    """
    import pandas as pd

    steps, interval = as_size("steps", steps), as_size("interval", interval)
    episodes, layout = as_size("eval_episodes", eval_episodes), Layout.of(grid, [seed])
    factors = [POSITIVE.cast("factors", factor) for factor in factors]
    experiment = Experiment("population", algo, env, layout, options)
    jobs, rng = experiment.jobs, np.random.default_rng(seed)
    replaced = max(1, len(jobs) // 4) if replaced is None else as_size("replaced", replaced, 0)
    if 2 * replaced > len(jobs):
        raise ValueError(f"Replacing {replaced} needs {2 * replaced} settings, not {len(jobs)}.")
    if len({jax.tree.structure(job.member) for job in jobs}) > 1:
        raise ValueError("The agents must share their sizes, so that they can copy states.")
    mutate = list(layout.columns if mutate is None else mutate)
    for job in jobs:
        job.member = job.member._replace(seed=rng.integers(2**32, dtype=np.uint32))
        job.setting = job.setting | {path: _number_at(job.member, path) for path in mutate}

    rows, parents = [], list(range(len(jobs)))
    with experiment:
        for goal in [*range(interval, steps, interval), steps]:
            experiment.layout = Layout.of([job.setting for job in jobs], [seed])
            for job in jobs:
                job.progress.scores = {}
            trial = Trial(episodes, seed=rng.integers(2**32, dtype=np.uint32))
            experiment.advance([goal], trial, keep_states=True)
            rows += [
                {"step": goal, "agent": i, "parent": parents[i], "score": job.score, **job.setting}
                for i, job in enumerate(jobs)
            ]
            order, parents = (
                sorted(range(len(jobs)), key=lambda i: _rank([jobs[i]])),
                list(range(len(jobs))),
            )
            if goal < steps:
                for winner, loser in zip(order[:replaced], reversed(order), strict=False):
                    copy = _copy(experiment, jobs[winner], rng)
                    for path in mutate:
                        _mutate(copy, path, rng.permutation(factors))
                    jobs[loser], parents[loser] = copy, winner
        agents = experiment.result()
    return Population(agents.run(agents.best()), agents, pd.DataFrame(rows))


def _number_at(member: Member, path: str) -> float:
    root: Any
    root, names = (member.env, path[4:]) if path.startswith("env.") else (member.algo, path)
    if not hasattr(root, names.split(".")[0]):
        root = getattr(root, "params", root)
    value = functools.reduce(lambda node, name: getattr(node, name, None), names.split("."), root)
    if value is None and getattr(root, "recipe", None) is not None:
        value = root.recipe.keywords.get(names)
    if not isinstance(value, float | jax.Array) or np.ndim(value):
        raise ValueError(f"{path} is {value!r}, and only real numbers can mutate. See mutate=.")
    return float(value)


def _copy(experiment: Experiment, parent: Job, rng: np.random.Generator) -> Job:
    salt = rng.integers(2**32, dtype=np.uint32)

    def renew(leaf: Any) -> Any:
        if not is_key(leaf):
            return jax.numpy.array(leaf)
        return jax.vmap(jax.random.fold_in, (0, None))(leaf.ravel(), salt).reshape(leaf.shape)

    state = jax.tree.map(renew, experiment.state_of(parent))
    origin = digest(parent.origin, parent.member, parent.iterations, salt)
    return Job(parent.member, parent.setting, parent.progress.copy(), state, origin=origin)


def _mutate(job: Job, path: str, factors: Iterable[float]) -> None:
    for factor in factors:
        change = {path: float(job.setting[path] * factor)}
        try:
            algo, env = configured(job.member.algo, job.member.env, change)
        except ValueError:
            continue
        job.member, job.setting = Member(algo, env, job.member.seed), job.setting | change
        return
