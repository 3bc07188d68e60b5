"""A directory that an experiment is being written to.

    experiment.json   the format, versions, identity and settings, and the runs last asked for
    results.nc        `result.data` of the last call that finished
    parts/            the runs: see `rljax.runs.parts`

A run is known by a digest of its code, numbers and seed, so any call finds what earlier ones did.
"""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rljax.core.backend import size_in_bytes
from rljax.runs import files
from rljax.runs.blueprints import describe
from rljax.runs.files import StorageError
from rljax.runs.identity import code_digest, digest
from rljax.runs.jobs import Job, from_host, to_host
from rljax.runs.parts import Record, read_parts, write_part
from rljax.runs.programs import Member, Programs, Trial, programs_for, signature

MANIFEST, RESULTS, PARTS, _LOCK = "experiment.json", "results.nc", "parts", ".lock"
_PART_BYTES = 1 << 26


class Store:
    """Holds the directory's lock until it is closed.

    Attributes:
        jobs: The runs that `rljax.load` is to show, in the order of `layout`.
    """

    def __init__(self, directory: str | os.PathLike[str], base: Member, seconds: float) -> None:
        import filelock

        self.path, self._seconds = Path(directory).absolute(), seconds
        self.jobs: Sequence[Job] = ()
        self.layout: dict[str, Any] = {}
        self._programs: dict[Any, Programs] = {}
        self._digests: dict[int, tuple[Any, str]] = {}
        self._runs: dict[Job, tuple[str, str]] = {}
        self._pending: dict[Any, list[Record]] = {}
        self._offered: dict[Job, float] = {}
        self._flushed, self._pending_bytes = time.monotonic(), 0
        self._about = {
            "code": self.programs_for(base).code,
            "numbers": digest(base.algo, base.env),
            "algorithm": _text(base.algo),
            "environment": _text(base.env),
            "versions": files.versions(),
        }

        self._refuse_another_experiment()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise StorageError(
                f"Another process is writing to {self.path}. Wait for it, or choose another "
                "directory. rljax.load can read it meanwhile."
            ) from None
        try:
            self._refuse_another_experiment()
            self._records = read_parts(self.path / PARTS)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let others write."""
        self._lock.release()

    def _refuse_another_experiment(self) -> None:
        if self.path.is_file():
            raise StorageError(f"{self.path} is a file. Choose a directory.")
        if not (self.path / MANIFEST).exists():
            ours = (_LOCK, files.UNFINISHED)
            if any(not entry.name.startswith(ours) for entry in self.path.glob("*")):
                raise StorageError(
                    f"{self.path} holds other files. Choose a new or empty directory."
                )
            return
        stored, about = files.read_json(self.path / MANIFEST), self._about
        if all(stored.get(name) == about[name] for name in ("code", "numbers")):
            return
        cause = "the code, a constant, a size or the precision differs"
        if stored.get("code") == about["code"]:
            cause = "a number that is not swept differs"
        changes = [
            f"\n  {name} was {stored.get(name)}\n  {name} is  {about[name]}"
            for name in ("algorithm", "environment", "versions")
            if stored.get(name) != about[name]
        ]
        raise StorageError(
            f"{self.path} holds a different experiment: {cause}. Choose a new directory; "
            f"rljax.load still opens this one.{''.join(changes)}"
        )

    def programs_for(self, member: Member) -> Programs:
        """Traced afresh once, so that edited code is never taken for the old."""
        kind = signature(member)
        if kind not in self._programs:
            self._programs[kind] = programs_for(member, retrace=True)
        return self._programs[kind]

    def _digest(self, tree: Any) -> str:
        """Large tables are shared by many runs, and are read once."""

        def of_leaf(leaf: Any) -> Any:
            if np.ndim(leaf) and id(leaf) not in self._digests:
                self._digests[id(leaf)] = (leaf, digest(leaf))
            return self._digests[id(leaf)][1] if np.ndim(leaf) else leaf

        return digest([of_leaf(leaf) for leaf in jax.tree.leaves(tree)])

    def _trial_digest(self, trial: Trial) -> str:
        if id(trial) not in self._digests:
            code = "" if trial.env is None else code_digest(jax.make_jaxpr(_one_step)(trial.env))
            self._digests[id(trial)] = (
                trial,
                digest(code, trial.episodes, [trial.env], str(trial.seed)),
            )
        return self._digests[id(trial)][1]

    def resume(self, job: Job, programs: Programs, trial: Trial) -> None:
        """Move a job on to the furthest record that is of use to it."""
        run, scoring = self._runs[job] = (
            digest(programs.code, self._digest(job.member), job.origin),
            self._trial_digest(trial),
        )
        self._offered[job] = time.monotonic()

        def usefulness(record: Record) -> tuple[int, bool]:
            scores = record.progress.scores if record.trial == scoring else {}
            missed = any(goal < record.iterations and goal not in scores for goal in job.milestones)
            is_usable = not missed and job.iterations <= record.iterations <= job.milestones[-1]
            return record.iterations if is_usable else -1, record.has_policy and bool(scores)

        record = max(self._records.get(run, ()), key=usefulness, default=None)
        if record is None or usefulness(record)[0] < 0:
            return
        job.progress, job.saved, job.state, job.policy = record.progress.copy(), record, None, None
        if record.trial != scoring:
            job.progress.scores = {}
        if not record.has_policy:
            job.progress.scores.pop(job.milestones[-1], None)

    def state_of(self, job: Job) -> Any:
        """The state in a job's latest record. None if it has none."""
        return self._read(job, "state")

    def policy_of(self, job: Job) -> Any:
        """The policy of a job that has finished."""
        return self._read(job, "policy")

    def _read(self, job: Job, name: str) -> Any:
        if job.saved is None:
            return None
        return from_host(job.saved.read(name)[1], getattr(self.programs_for(job.member), name))

    def announce(self) -> None:
        """Record what is asked for, and clear away what a killed process left half written."""
        runs = [[*self._runs[job], job.milestones[-1]] for job in self.jobs]
        files.write_json(self.path / MANIFEST, self._about | self.layout | {"runs": runs})
        (self.path / PARTS).mkdir(exist_ok=True)
        for folder in (self.path, self.path / PARTS):
            for draft in folder.glob(files.UNFINISHED + "*"):
                files.remove(draft)

    def offer(self, job: Job, programs: Programs, *, urgent: bool = False) -> None:
        """Copy a job for the next write, if it has finished or its last copy is old."""
        now = time.monotonic()
        is_old = now - min(self._flushed, self._offered[job]) >= self._seconds
        is_new = job.saved is None or job.saved.iterations < job.iterations
        if not (job.finished or (is_new and (urgent or is_old))):
            return
        arrays = {"state": to_host(job.state)} | (
            {"policy": to_host(job.policy)} if job.finished else {}
        )
        job.saved = Record(*self._runs[job], job.progress.copy(), job.finished, arrays)
        self._pending.setdefault((programs, job.finished), []).append(job.saved)
        self._pending_bytes += size_in_bytes(arrays)
        self._offered[job] = now

    def flush_if_due(self) -> None:
        """Write, if it is time or the copies have grown large."""
        if time.monotonic() - self._flushed >= self._seconds or self._pending_bytes > _PART_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write all copies, and then delete the checkpoints that they supersede."""
        for (programs, finished), records in list(self._pending.items()):
            names = ("state", "policy") if finished else ("state",)
            write_part(
                self.path / PARTS, records, {n: describe(getattr(programs, n)) for n in names}
            )
            del self._pending[programs, finished]
            for record in records:
                self._records.setdefault(record.run, []).append(record)
        self._flushed, self._pending_bytes = time.monotonic(), 0

        in_use = {job.saved.part for job in self._runs if job.saved is not None}
        parts = set()
        for records in self._records.values():
            furthest = max(record.iterations for record in records)
            parts |= {record.part for record in records}
            in_use |= {r.part for r in records if r.has_policy or r.iterations == furthest}
        for part in parts - in_use:
            assert part is not None
            files.remove(part.rename(part.with_name(files.UNFINISHED + part.name)))
        self._records = {
            run: [record for record in records if record.part in in_use]
            for run, records in self._records.items()
        }

    def write_results(self, data: Any) -> None:
        """The labelled results, as netCDF."""
        about = {name: str(self._about[name]) for name in ("algorithm", "environment", "versions")}
        data = data.assign_attrs(about, format=files.FORMAT)
        data = data.rename({name: name.replace("/", ".") for name in data.variables if "/" in name})
        files.write_netcdf(self.path / RESULTS, data)


def _text(value: Any) -> str:
    """For people to read: on one line, and with no memory addresses."""
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))[:2000]


def _one_step(env: Any) -> Any:
    key, space = jax.random.key(0), env.action_space
    action = jax.numpy.zeros(space.shape) if hasattr(space, "low") else 0
    return env.step(env.reset(key)[1], action, key)
