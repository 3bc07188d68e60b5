"""What `train`, `sweep`, `compare` and the population methods share: jobs, and their directory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rljax.core.algorithm import as_algorithm
from rljax.runs import engine
from rljax.runs.datasets import dataset
from rljax.runs.engine import Options
from rljax.runs.inputs import as_environment, refuse_batches
from rljax.runs.jobs import Job
from rljax.runs.programs import Member, Trial
from rljax.runs.results import Run, SweepResult
from rljax.runs.settings import Layout, configured
from rljax.runs.store import Store


class Experiment:
    """One job for each setting and seed. As a context, it holds its directory's lock."""

    def __init__(self, kind: str, algo: Any, env: Any, layout: Layout, options: Any) -> None:
        self.algo, self.env = as_algorithm(algo), as_environment(env)
        refuse_batches(self.algo, self.env)
        if hasattr(self.algo, "check"):  # Later, its arrays are traced and cannot be read.
            self.algo.check(self.env)
        self.kind, self.layout, self.options = kind, layout, Options.of(options)
        self.jobs = [
            Job.new(*pair, seed, setting)
            for setting in layout.settings()
            for pair in [configured(self.algo, self.env, setting)]
            for seed in layout.seeds
        ]
        self._store: Store | None = None
        self._steps: Sequence[int] = ()
        self._trial = Trial(0)

    def __enter__(self) -> Self:
        if self.options.directory is not None:
            base = Member(self.algo, self.env, np.uint32(0))
            self._store = Store(self.options.directory, base, self.options.checkpoint_seconds)
        return self

    def __exit__(self, *error: Any) -> None:
        if self._store is not None:
            self._store.close()

    def advance(
        self,
        steps: Sequence[int],
        trial: Trial,
        jobs: Sequence[Job] | None = None,
        *,
        keep_states: bool = False,
    ) -> None:
        """Take jobs, by default all, to the last of `steps`, and score them at each."""
        self._steps, self._trial = steps, trial
        if self._store is not None:
            self._store.jobs = self.jobs
            self._store.layout = {
                "kind": self.kind,
                "steps": steps,
                "layout": self.layout.to_json(),
            }
        jobs = self.jobs if jobs is None else jobs
        engine.advance(jobs, steps, trial, self.options, self._store, keep_states=keep_states)

    def state_of(self, job: Job) -> Any:
        """From memory or from the directory. None if it was not kept."""
        return (
            job.state if job.state is not None or self._store is None else self._store.state_of(job)
        )

    def run(self, index: int) -> Run:
        """A finished job. A policy that was not kept is loaded, or else trained again."""
        job = self.jobs[index]
        algo, env, seed = job.member
        policy, state = job.policy, self.state_of(job)
        if policy is None and self._store is not None:
            policy = self._store.policy_of(job)
        elif policy is None:
            again = Job.new(algo, env, seed, job.setting)
            steps = [job.progress.history.steps]
            engine.advance([again], steps, Trial(0), Options(), None, keep_states=True)
            policy, state = again.policy, again.state
        return Run.of(job.progress, job.setting, int(seed), policy, state, algo, env)

    def result(self) -> SweepResult:
        """Of all jobs, written to the directory if there is one."""
        runs = [(job.progress, job.milestones[-1]) for job in self.jobs]
        data = dataset(self.layout, runs, self._steps)
        if self._store is not None:
            self._store.write_results(data)
        return SweepResult(self.layout, data, self.run, self._rerun)

    def _rerun(self, setting: dict[str, Any], seeds: list[int]) -> SweepResult:
        options = vars(self.options) | {"directory": None}
        again = Experiment("sweep", self.algo, self.env, Layout.of([setting], seeds), options)
        again.advance(self._steps, self._trial._replace(seed=None))
        return again.result()
