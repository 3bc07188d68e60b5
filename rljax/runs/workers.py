"""Where legs run: on this machine's cores and devices, or through an executor."""

import functools
import os
import queue
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import jax

from rljax.core.backend import on_cpu, size_in_bytes
from rljax.core.struct import register_dataclasses
from rljax.runs.jobs import Job, Leg, from_host, run_leg, to_host
from rljax.runs.programs import CHUNK_SECONDS, Compiled, Programs, programs_for


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _free_memory(device: Any) -> int:
    import psutil

    if on_cpu():
        return psutil.virtual_memory().available
    statistics = (device or jax.local_devices()[0]).memory_stats()
    return statistics["bytes_limit"] - statistics["bytes_in_use"]


def _compile_if_it_fits(leg: Leg, programs: Programs, device: Any) -> tuple[Compiled, int]:
    """The compiled programs, and how many pieces fit in memory at once."""
    free = _free_memory(device)

    def require_room(needed: int) -> None:
        if needed > free:
            raise MemoryError(
                f"One run of {type(leg.jobs[0].member.algo).__name__} needs {needed / 1e9:,.1f} GB"
                f", and {free / 1e9:,.1f} GB is free. Lower a size, such as buffer_size."
            )

    require_room(size_in_bytes(programs.state))
    compiled = programs.compile(leg.trial, leg.width, device)
    usage = [program.memory_analysis() for program in compiled]
    needed = max(
        x.argument_size_in_bytes
        + x.output_size_in_bytes
        + x.temp_size_in_bytes
        - x.alias_size_in_bytes
        for x in usage
    )
    require_room(needed)
    return compiled, free // max(1, needed)


class LocalWorkers:
    """A thread for each core of a CPU, or for each accelerator."""

    def __init__(self) -> None:
        devices: list[Any] = jax.local_devices() if jax.local_device_count() > 1 else [None]
        self.count = max(len(devices), _cores() if on_cpu() else 1)
        self.most_legs = 2 * self.count
        self._devices, self._idle = devices, queue.SimpleQueue[Any]()
        for i in range(self.count):
            self._idle.put(devices[i % len(devices)])
        self._compiled: dict[Any, Compiled] = {}
        self._pool = ThreadPoolExecutor(self.count)

    def leg_seconds(self, width: int | None) -> float:
        """A wide piece is split between legs, which takes time."""
        return CHUNK_SECONDS if width is None else 40 * CHUNK_SECONDS

    def prepare(self, leg: Leg, programs: Programs) -> None:
        """Compile, and refuse what is too large, before any work is done."""
        for device in self._devices:
            self._compiled[programs, device], room = _compile_if_it_fits(leg, programs, device)
            self.most_legs = min(self.most_legs, room * (1 if on_cpu() else len(self._devices)))

    def submit(self, leg: Leg, programs: Programs) -> Future[Any]:
        """Begin a leg."""
        x64 = jax.config.read("jax_enable_x64")

        def work() -> None:
            device = self._idle.get()
            try:
                with jax.enable_x64(x64):  # The setting may be local to the caller's thread.
                    run_leg(leg, programs, self._compiled[programs, device], device)
            finally:
                self._idle.put(device)

        return self._pool.submit(work)

    def collect(self, future: Future[Any], leg: Leg, programs: Programs) -> None:
        """Bring the jobs of a leg that has ended up to date, or raise its error."""
        future.result()

    def close(self) -> None:
        """Drop the legs that have not begun, and wait for the others."""
        self._pool.shutdown(cancel_futures=True)


class RemoteWorkers:
    """Any executor. Jobs travel as arrays, so workers need no shared disk."""

    def __init__(self, executor: Executor, count: int, seconds: float) -> None:
        if not hasattr(executor, "submit") or hasattr(executor, "get_executor"):
            raise TypeError(
                "executor must be a concurrent.futures.Executor: client.get_executor() for Dask."
            )
        self._executor, self._seconds = executor, seconds
        self.count = self.most_legs = count
        self._templates: dict[Programs, bytes] = {}

    def leg_seconds(self, width: int | None) -> float:
        """As long as the time between checkpoints."""
        return self._seconds

    def prepare(self, leg: Leg, programs: Programs) -> None:
        """Serialise the code once, so that each worker compiles it once."""
        import cloudpickle

        self._templates[programs] = cloudpickle.dumps((leg.jobs[0].member, leg.trial.env))

    def submit(self, leg: Leg, programs: Programs) -> Future[Any]:
        """Begin a leg."""
        import cloudpickle

        flat: Any = jax.tree.leaves
        jobs = [
            Job(
                flat(job.member),
                {},
                job.progress,
                _leaves(job.state),
                None,
                job.milestones,
            )
            for job in leg.jobs
        ]
        bare = leg._replace(jobs=jobs, trial=leg.trial._replace(env=None))
        x64 = jax.config.read("jax_enable_x64")
        return self._executor.submit(_work, x64, self._templates[programs], cloudpickle.dumps(bare))

    def collect(self, future: Future[Any], leg: Leg, programs: Programs) -> None:
        """Bring the jobs of a leg that has ended up to date, or raise its error."""
        for job, (progress, recent, state, policy) in zip(leg.jobs, future.result(), strict=True):
            job.progress, job.recent = progress, recent
            job.state, job.policy = _tree(state, programs.state), _tree(policy, programs.policy)

    def close(self) -> None:
        """The executor is the caller's to close."""


def _leaves(tree: Any) -> Any:
    return None if tree is None else to_host(tree)


def _tree(leaves: Any, like: Any) -> Any:
    return None if leaves is None else from_host(leaves, like)


@functools.lru_cache(maxsize=64)
def _unpack(x64: bool, template: bytes) -> tuple[Any, Any, Programs]:
    import cloudpickle

    # A class from a script or a notebook arrives by value, and JAX has not heard of it here.
    member, trial_env = register_dataclasses(cloudpickle.loads(template))
    return jax.tree.structure(member), trial_env, programs_for(member)


def _work(x64: bool, template: bytes, packed_leg: bytes) -> list[Any]:
    import cloudpickle

    with jax.enable_x64(x64):
        structure, trial_env, programs = _unpack(x64, template)
        leg = cloudpickle.loads(packed_leg)
        leg = leg._replace(trial=leg.trial._replace(env=trial_env))
        for job in leg.jobs:
            job.member, job.state = (
                structure.unflatten(job.member),
                _tree(job.state, programs.state),
            )
        run_leg(leg, programs, _compile_if_it_fits(leg, programs, None)[0], None)
        return [(j.progress, j.recent, _leaves(j.state), _leaves(j.policy)) for j in leg.jobs]
