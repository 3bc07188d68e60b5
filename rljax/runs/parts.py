"""A part: the records of some runs with the same shapes, written at one time.

parts/<name>/records.json   who the runs are, how far they came, and their pytrees' blueprints
parts/<name>/curves.nc      their metrics
parts/<name>/arrays/        their states and policies, stacked, as an orbax checkpoint
"""

import dataclasses
import functools
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from rljax.runs import files
from rljax.runs.history import History
from rljax.runs.jobs import Progress


@dataclasses.dataclass(eq=False)
class Record:
    """One run at one moment. Until it is written, it holds its arrays and has no `part`.

    Attributes:
        run: A digest of the code, the numbers, the seed and the starting state.
        trial: A digest of how its scores were measured.
        has_policy: Whether it stands at the end of a budget. Such a record is never deleted.
    """

    run: str
    trial: str
    progress: Progress
    has_policy: bool
    arrays: dict[str, list[np.ndarray]] | None = None
    part: Path | None = None
    row: int = 0

    @property
    def iterations(self) -> int:
        """The iterations taken."""
        return self.progress.history.iterations

    def read(self, name: str) -> tuple[Any, list[np.ndarray]]:
        """The blueprint and the leaves of `"state"` or `"policy"`."""
        assert self.part is not None
        blueprints, arrays = _contents(self.part)
        return blueprints[name], [stack[self.row] for stack in arrays[name]]


@functools.lru_cache(maxsize=2)  # Parts have unique names and never change.
def _contents(part: Path) -> tuple[Any, Any]:
    content = files.read_json(part / "records.json")
    return content["blueprints"], files.read_arrays(part / "arrays", content["shapes"])


def write_part(folder: Path, records: list[Record], blueprints: dict[str, Any]) -> None:
    """Write the records, and release their arrays."""
    import xarray as xr

    histories = [record.progress.history for record in records]
    curves: dict[str, Any] = {}
    for name, example in histories[0].totals.items():
        bins = max(len(history.totals[name]) for history in histories)
        stack = np.zeros((len(records), bins, *example.shape[1:]))
        for row, history in zip(stack, histories, strict=True):
            row[: len(history.totals[name])] = history.totals[name]
        axes = [f"axis_{len(curves)}_{i}" for i in range(example.ndim - 2)]
        # A metric's name may hold a slash, which netCDF's may not.
        curves[f"metric_{len(curves)}"] = (
            ["run", "bin", "sum_or_weight", *axes],
            stack,
            {"name": name},
        )
    rows: list[Any] = [record.arrays for record in records]
    stacks: Any = {
        name: [np.stack(leaves) for leaves in zip(*(row[name] for row in rows), strict=True)]
        for name in rows[0]
    }

    part = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
    with files.atomically(part) as draft:
        draft.mkdir()
        files.write_netcdf(draft / "curves.nc", xr.Dataset(curves))
        shapes = files.write_arrays(draft / "arrays", stacks)
        content = {"blueprints": blueprints, "shapes": shapes, "records": list(map(_row, records))}
        files.write_json(draft / "records.json", content)
    for row, record in enumerate(records):
        record.arrays, record.part, record.row = None, part, row


def _row(record: Record) -> dict[str, Any]:
    progress, history = record.progress, record.progress.history
    return {
        "run": record.run,
        "trial": record.trial,
        "has_policy": record.has_policy,
        "history": [history.steps_per_iteration, history.iterations, history.width],
        "scores": [[n, None if np.isnan(score) else score] for n, score in progress.scores.items()],
        "seconds": progress.seconds,
        "diverged": progress.diverged,
    }


def read_parts(folder: Path) -> dict[str, list[Record]]:
    """Every record, by run, oldest first. States and policies stay on disk."""
    records: dict[str, list[Record]] = {}
    for part in sorted(folder.glob("[0-9]*")):
        try:
            found = _read_part(part)
        except files.StorageError:
            if part.exists():
                raise
            return read_parts(folder)  # A writer has just replaced it.
        for record in found:
            records.setdefault(record.run, []).append(record)
    return records


def _read_part(part: Path) -> list[Record]:
    import xarray as xr

    rows = files.read_json(part / "records.json")["records"]
    with files.reading(part):
        curves = xr.load_dataset(part / "curves.nc", engine="h5netcdf")
        stacks = {curve.attrs["name"]: curve.values for curve in curves.values()}
        records = []
        for i, row in enumerate(rows):
            history = History(*row["history"])
            bins = -(-history.iterations // history.width)
            history.totals = {name: stack[i, :bins] for name, stack in stacks.items()}
            scores = {n: np.nan if score is None else score for n, score in row["scores"]}
            progress = Progress(history, scores, row["seconds"], row["diverged"])
            records.append(
                Record(row["run"], row["trial"], progress, row["has_policy"], None, part, i)
            )
    return records
