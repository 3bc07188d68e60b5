"""`load`: open a directory, finished or not, without running anything."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rljax.runs import files
from rljax.runs.blueprints import rebuild
from rljax.runs.datasets import dataset
from rljax.runs.history import History
from rljax.runs.jobs import Progress
from rljax.runs.parts import read_parts
from rljax.runs.results import Run, SweepResult
from rljax.runs.settings import Layout
from rljax.runs.store import MANIFEST, PARTS


def load(directory: str | os.PathLike[str], using: Iterable[Any] = ()) -> Any:
    """The `SweepResult` in a directory, or the `Run` if `train` wrote it and finished.

    Runs that have not finished show their curves so far, and `data["finished"]` marks the others.
    Another process may be writing meanwhile.

    Args:
        using: Your own classes and functions that the policies are made of: see `load_policy`.
    """
    result, kind = load_result(directory, using)
    return result.run() if kind == "train" and result.data["finished"].all() else result


def load_result(
    directory: str | os.PathLike[str], using: Iterable[Any] = ()
) -> tuple[SweepResult, str]:
    """The runs in a directory, and the kind of call that wrote them."""
    path, using = Path(directory).absolute(), list(using)
    if not (path / MANIFEST).is_file():
        raise files.StorageError(f"{path} holds no {MANIFEST}: give the directory= of a run.")
    manifest, stored = files.read_json(path / MANIFEST), read_parts(path / PARTS)
    with files.reading(path / MANIFEST):
        layout, records, runs = Layout.from_json(manifest["layout"]), [], []
        for run, trial, budget in manifest["runs"]:
            record = max(
                (record for record in stored.get(run, ()) if record.iterations <= budget),
                key=lambda record: (record.iterations, record.trial == trial, record.has_policy),
                default=None,
            )
            progress = Progress(History(1)) if record is None else record.progress.copy()
            if record is not None and (record.trial != trial or not record.has_policy):
                progress.scores.pop(budget, None)
            records.append(record)
            runs.append((progress, budget))
        data = dataset(layout, runs, manifest["steps"])
        data.attrs = {
            name: str(manifest[name]) for name in ("algorithm", "environment", "versions")
        }

    def fetch(index: int) -> Run:
        record, (setting, seed) = records[index], divmod(index, len(layout.seeds))
        if record is None or not data["finished"].values.flat[index]:
            raise ValueError("That run has not finished. Make the call that began it again.")
        state = rebuild(*record.read("state"), using, strict=False)
        policy = rebuild(*record.read("policy"), using)
        return Run.of(
            record.progress, layout.settings()[setting], layout.seeds[seed], policy, state
        )

    return SweepResult(layout, data, fetch, None), manifest["kind"]
