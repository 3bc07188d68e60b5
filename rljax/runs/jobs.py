"""A member on its way to its budget, and a leg: a few seconds of work on some of them."""

import copy
import dataclasses
import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rljax.core.backend import is_key, key_bits
from rljax.runs.history import History
from rljax.runs.programs import Compiled, Member, Programs, Trial


@dataclasses.dataclass
class Progress:
    """How far a run has come.

    Attributes:
        scores: The mean return in the trial, by the iterations after which it was held.
        seconds: The wall time spent in training, without compilation or evaluation.
    """

    history: History
    scores: dict[int, float] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    diverged: bool = False

    def copy(self) -> "Progress":
        """One that later work on this one leaves alone."""
        return dataclasses.replace(self, history=copy.copy(self.history), scores=dict(self.scores))


@dataclasses.dataclass(eq=False)
class Job:
    """One member, with its state if that is in memory.

    Attributes:
        milestones: The iterations after which its policy is scored. The last is its budget.
        origin: A digest of the state that it was handed, if it did not begin with `init`.
        recent: Its metrics over the last leg.
        saved: Its latest record in a directory.
    """

    member: Member
    setting: dict[str, Any]
    progress: Progress
    state: Any = None
    policy: Any = None
    milestones: tuple[int, ...] = ()
    origin: str = ""
    recent: History | None = None
    saved: Any = None

    @staticmethod
    def new(algo: Any, env: Any, seed: int, setting: dict[str, Any]) -> "Job":
        """Before any step."""
        progress = Progress(History(algo.steps_per_iteration))
        return Job(Member(algo, env, np.uint32(seed)), setting, progress)

    @property
    def iterations(self) -> int:
        """The iterations taken."""
        return self.progress.history.iterations

    @property
    def finished(self) -> bool:
        """Whether it has reached its budget, and been scored there."""
        return self.milestones[-1] in self.progress.scores

    @property
    def score(self) -> float:
        """Its score at the end of its budget."""
        return self.progress.scores[self.milestones[-1]]


class Leg(NamedTuple):
    """Jobs with one signature, to advance for about `seconds` in pieces of `width`."""

    jobs: list[Job]
    trial: Trial
    width: int | None
    seconds: float
    wants_metrics: bool


def to_host(tree: Any) -> list[np.ndarray]:
    """Copies of the leaves, with keys as their integers."""
    return [
        np.array(key_bits(leaf) if isinstance(leaf, jax.Array) else leaf)
        for leaf in jax.tree.leaves(tree)
    ]


def from_host(leaves: Sequence[Any], like: Any) -> Any:
    """Undo `to_host`, given the shapes of the pytree."""
    shapes, structure = jax.tree.flatten(like)
    arrays = [
        jax.random.wrap_key_data(leaf, dtype=shape.dtype)
        if is_key(shape)
        else jax.numpy.array(leaf)
        for leaf, shape in zip(leaves, shapes, strict=True)
    ]
    return jax.tree.unflatten(structure, arrays)


def run_leg(leg: Leg, programs: Programs, compiled: Compiled, device: Any) -> None:
    """Advance the jobs in order and in place. At least one chunk runs, and some jobs may not."""
    deadline = time.perf_counter() + leg.seconds
    for _, alike in itertools.groupby(leg.jobs, lambda job: (job.iterations, job.state is None)):
        while jobs := list(itertools.islice(alike, leg.width or 1)):
            _run_piece(jobs, leg, programs, compiled, device, deadline)
            if time.perf_counter() > deadline:
                return


def _run_piece(
    jobs: list[Job], leg: Leg, programs: Programs, compiled: Compiled, device: Any, deadline: float
) -> None:
    def join(trees: list[Any], like: Any) -> Any:
        tree = trees[0]
        if leg.width is not None:
            padded = map(to_host, trees + trees[:1] * (leg.width - len(trees)))
            tree = from_host([np.stack(leaves) for leaves in zip(*padded, strict=True)], like)
        return tree if device is None else jax.device_put(tree, device)

    def split(tree: Any) -> list[Any]:
        if leg.width is None:
            return [tree]
        whole = jax.tree.map(lambda x: x if is_key(x) else np.asarray(x), tree)
        return [jax.tree.map(lambda x, i=i: x[i], whole) for i in range(len(jobs))]

    first = jobs[0]
    piece = join([job.member for job in jobs], programs.member)
    against = leg.trial[1:] if device is None else jax.device_put(leg.trial[1:], device)
    is_new = first.state is None
    state = compiled.start(piece) if is_new else join([j.state for j in jobs], programs.state)
    for job in jobs:
        job.recent = History(job.progress.history.steps_per_iteration, width=2**62)

    while not first.finished:
        goal = next(goal for goal in first.milestones if goal not in first.progress.scores)
        if count := min(goal - first.iterations, programs.chunk):
            began = time.perf_counter()
            state, metrics = jax.block_until_ready(compiled.advance(piece, state, np.int32(count)))
            seconds = time.perf_counter() - began
            programs.adapt(count, seconds)
            metrics = {name: np.asarray(rows) for name, rows in metrics.items()}
            for job, rows in zip(jobs, split(metrics), strict=True):
                job.progress.history.add(rows, count)
                job.progress.seconds += seconds / len(jobs)
                if leg.wants_metrics and job.recent is not None:
                    job.recent.add(rows, count)
        if first.iterations == goal:
            outcomes = split(compiled.assess(piece, state, *against))
            for job, (policy, diverged, score) in zip(jobs, outcomes, strict=True):
                job.progress.scores[goal], job.progress.diverged = float(score), bool(diverged)
                job.policy = policy if job.finished else None
        if time.perf_counter() > deadline:
            break
    for job, own in zip(jobs, split(state), strict=True):
        job.state = own
