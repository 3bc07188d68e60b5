"""Takes jobs to their budget: hands out legs, and reports and saves what comes back."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from rljax.core.algorithm import check_budget
from rljax.core.backend import on_cpu, piece_width, size_in_bytes
from rljax.core.checks import as_size
from rljax.core.fields import NON_NEGATIVE
from rljax.core.struct import check_names
from rljax.runs.jobs import Job, Leg
from rljax.runs.programs import Programs, Trial, programs_for, signature
from rljax.runs.store import Store
from rljax.runs.workers import LocalWorkers, RemoteWorkers

# Beyond this, a sweep drops policies, and `result.run` loads or trains the one that is asked for.
_POLICY_BYTES = 1 << 28
_LEG_BYTES = 1 << 26


class Update(NamedTuple):
    """What a callback is told: a run, its steps so far, and its metrics since the last call."""

    setting: dict[str, Any]
    seed: int
    steps: int
    metrics: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Options:
    """The keywords that `train`, `sweep`, `compare` and the population methods all take.

    Attributes:
        directory: Where to save. The same call then goes on from where it stopped.
        checkpoint_seconds: The time between saves.
        executor: Any `concurrent.futures.Executor`, in place of this machine's cores and devices.
        workers: With an executor, how many tasks to keep in it at once.
        piece_size: How many runs to `vmap` together. By default 1 on a CPU, and many elsewhere.
        history_points: The most points in each learning curve.
        callback: Called in the caller's thread with an `Update`, between the chunks of each run.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
    """

    directory: str | os.PathLike[str] | None = None
    checkpoint_seconds: float = 30.0
    executor: Executor | None = None
    workers: int = 64
    piece_size: int | None = None
    history_points: int = 256
    callback: Callable[[Update], Any] | None = None
    progress: bool | None = None

    @staticmethod
    def of(keywords: dict[str, Any]) -> "Options":
        """Checked."""
        check_names("run option", keywords, [field.name for field in dataclasses.fields(Options)])
        sizes = {"workers", "piece_size", "history_points"}
        whole: Any = {n: as_size(n, x) for n, x in keywords.items() if n in sizes and x is not None}
        options = Options(**keywords | whole)
        NON_NEGATIVE.cast("checkpoint_seconds", options.checkpoint_seconds)
        if options.callback is not None and not callable(options.callback):
            raise TypeError(f"callback must be a function, not {options.callback!r:.80}.")
        return options


@dataclasses.dataclass(eq=False)
class _Group:
    """Jobs that share compiled code and wait for a leg."""

    programs: Programs
    template: Leg
    waiting: collections.deque[Job]
    leg_size: int


def advance(
    jobs: Sequence[Job],
    steps: Sequence[int],
    trial: Trial,
    options: Options,
    store: Store | None,
    *,
    keep_states: bool,
) -> None:
    """Run each job, in place, scoring it after each number of `steps`, rounded up to iterations."""
    alike = collections.defaultdict(list)
    for job in jobs:
        per_iteration = job.progress.history.steps_per_iteration
        job.milestones = tuple(sorted({-(-goal // per_iteration) for goal in steps}))
        check_budget(job.milestones[-1] * per_iteration)
        alike[signature(job.member)].append(job)

    workers: LocalWorkers | RemoteWorkers = (
        LocalWorkers()
        if options.executor is None
        else RemoteWorkers(options.executor, options.workers, options.checkpoint_seconds)
    )
    groups = []
    for members in alike.values():
        first = members[0].member
        programs = programs_for(first) if store is None else store.programs_for(first)
        for job in members:
            if store is not None:
                store.resume(job, programs, trial)
            job.progress.history.make_room(job.milestones[-1], options.history_points)
        if waiting := [job for job in members if not job.finished]:
            natural = 1 if on_cpu() else piece_width(len(members), size_in_bytes(programs.state))
            size = min(options.piece_size or natural, len(members))
            width = None if size == 1 else size
            leg = Leg(waiting[:1], trial, width, workers.leg_seconds(width), bool(options.callback))
            workers.prepare(leg, programs)
            groups.append(_Group(programs, leg, collections.deque(waiting), size))
    if store is not None:
        store.announce()
    _Scheduler(groups, workers, options, store, keep_states).run()


class _Scheduler:
    def __init__(
        self,
        groups: list[_Group],
        workers: LocalWorkers | RemoteWorkers,
        options: Options,
        store: Store | None,
        keep_states: bool,
    ) -> None:
        self.groups, self.workers, self.options = groups, workers, options
        self.store, self.keep_states = store, keep_states
        self.running: dict[Future[Any], tuple[_Group, Leg, list[int]]] = {}
        self.policy_bytes = 0
        left = sum(
            (job.milestones[-1] - job.iterations) * job.progress.history.steps_per_iteration
            for group in groups
            for job in group.waiting
        )
        # With disable=None, tqdm shows in a terminal or a notebook, and stays out of logs.
        disable = None if options.progress is None else not options.progress
        self.bar = tqdm(total=left, unit="step", unit_scale=True, leave=False, disable=disable)

    def run(self) -> None:
        try:
            while self._hand_out():
                for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                    self._take_back(future)
        except BaseException:
            self._salvage()
            raise
        finally:
            self.workers.close()
            self.bar.close()
        if self.store is not None:
            self.store.flush()

    def _hand_out(self) -> bool:
        for group in self.groups:
            while group.waiting and len(self.running) < self.workers.most_legs:
                share = max(group.template.width or 1, len(group.waiting) // self.workers.count)
                size = min(group.leg_size, share, len(group.waiting))
                leg = group.template._replace(jobs=[group.waiting.popleft() for _ in range(size)])
                for job in leg.jobs:
                    if job.state is None and self.store is not None:
                        job.state = self.store.state_of(job)
                before = [job.progress.history.steps for job in leg.jobs]
                self.running[self.workers.submit(leg, group.programs)] = (group, leg, before)
        return bool(self.running)

    def _take_back(self, future: Future[Any], stopping: bool = False) -> None:
        group, leg, before = self.running.pop(future)
        self.workers.collect(future, leg, group.programs)
        updates = []
        for job, steps in zip(leg.jobs, before, strict=True):
            self.bar.update(job.progress.history.steps - steps)
            recent, job.recent = job.recent, None
            if recent is None:
                continue
            if recent.iterations:
                metrics = {name: curve[0] for name, curve in recent.curves().items()}
                del metrics["step"]
                seed = int(job.member.seed)
                updates.append(Update(job.setting, seed, job.progress.history.steps, metrics))
            if self.store is not None:
                self.store.offer(job, group.programs)
            if job.finished:
                self._release(job)
        unfinished = [job for job in leg.jobs if not job.finished]
        group.waiting.extendleft(reversed(unfinished))
        # Short runs go several to a leg, so that handing them out costs little.
        width, finished = leg.width or 1, len(leg.jobs) - len(unfinished)
        most = max(1, _LEG_BYTES // max(1, size_in_bytes(group.programs.state)))
        group.leg_size = max(width, min(most, finished if unfinished else 2 * finished))
        if self.store is not None:
            self.store.flush_if_due()
        if self.options.callback is not None and not stopping:
            for update in updates:
                self.options.callback(update)

    def _release(self, job: Job) -> None:
        if not self.keep_states:
            self.policy_bytes += size_in_bytes(job.policy)
            keeps_policy = self.store is None and self.policy_bytes <= _POLICY_BYTES
            job.state, job.policy = None, job.policy if keeps_policy else None

    def _salvage(self) -> None:
        """After Ctrl-C or an error, save what has been computed."""
        for future in self.running:
            future.cancel()
        self.workers.close()
        if self.store is None:
            return
        # A second failure, as on a full disk, must not hide the first.
        with contextlib.suppress(Exception):
            for future in list(self.running):
                if future.done() and not future.cancelled() and future.exception() is None:
                    self._take_back(future, stopping=True)
            for group in self.groups:
                for job in group.waiting:
                    if job.state is not None and job.iterations:
                        self.store.offer(job, group.programs, urgent=True)
            self.store.flush()
