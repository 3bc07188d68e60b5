"""`train`: one run."""

import warnings
from typing import Any

import jax

from rljax.core.algorithm import check_budget
from rljax.core.checks import as_size
from rljax.runs.experiment import Experiment
from rljax.runs.identity import digest
from rljax.runs.jobs import Job, from_host, to_host
from rljax.runs.programs import Trial, programs_for
from rljax.runs.results import Run
from rljax.runs.settings import Layout


def train(
    algo: Any, env: Any, *, steps: int, seed: int = 0, state: Any = None, **options: Any
) -> Run:
    """Train for `steps` environment steps, rounded up to whole iterations.

    Calling it again with other numbers, seeds or steps does not compile again.

    Args:
        env: An `Env`, an `MDP` or a name.
        state: Where to start, in place of `algo.init`. It is left as it is, its own key takes the
            place of `seed`, and `steps` and the history count from it.
        options: `directory=`, `callback=`, `progress=` and the rest of `rljax.runs.Options`.

    >>> import rljax
    >>> train(rljax.QLearning(), "FrozenLake-misc", steps=1500).steps
    2000
    """
    steps = as_size("steps", steps)
    experiment = Experiment("train", algo, env, Layout.of(None, [seed]), options)
    if state is not None:
        check_budget(int(getattr(state, "steps", 0)) + steps + algo.steps_per_iteration)
        _hand_over(experiment.jobs[0], state)
    with experiment:
        experiment.advance([steps], Trial(0), keep_states=True)
        if experiment.options.directory is not None:
            experiment.result()
    run = experiment.run(0)
    if run.diverged:
        warnings.warn("The run diverged: its state holds NaN.", RuntimeWarning, stacklevel=2)
    return run


def _hand_over(job: Job, state: Any) -> None:
    expected = programs_for(job.member).state
    wanted, given = (
        {
            jax.tree_util.keystr(path): f"{leaf.dtype}{list(leaf.shape)}"
            for path, leaf in jax.tree.leaves_with_path(jax.eval_shape(lambda x: x, tree))
        }
        for tree in (expected, state)
    )
    for path in wanted | given:
        if wanted.get(path) != given.get(path):
            raise ValueError(
                f"state{path} is {given.get(path, 'missing')}, but this algorithm and environment "
                f"need {wanted.get(path, 'nothing there')}. Keep the sizes that it came from."
            )
    leaves = to_host(state)
    job.state, job.origin = from_host(leaves, expected), digest(leaves)
