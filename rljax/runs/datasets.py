"""From the progress of runs to one labelled xarray Dataset."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.runs.jobs import Progress
from rljax.runs.settings import Layout

if TYPE_CHECKING:
    import xarray as xr


def dataset(
    layout: Layout, runs: Sequence[tuple[Progress, int]], steps: Sequence[int]
) -> "xr.Dataset":
    """The labelled results, from each run's progress and its budget in iterations.

    Args:
        steps: Where runs were scored. One that was stopped short of the last has no final return.
    """
    import xarray as xr

    dims, shape = (*layout.dims, "seed"), (*layout.dims.values(), len(layout.seeds))
    scores = np.array(
        [
            [p.scores.get(-(-goal // p.history.steps_per_iteration), np.nan) for goal in steps]
            for p, _ in runs
        ]
    )
    finished = np.array([budget in progress.scores for progress, budget in runs])
    columns: dict[str, Any] = {
        "final_return": np.where(finished, scores[:, -1], np.nan),
        "diverged": [progress.diverged for progress, _ in runs],
        "finished": finished,
        "steps": [progress.history.steps for progress, _ in runs],
        "seconds": [progress.seconds for progress, _ in runs],
    }
    variables: dict[str, Any] = {name: (dims, np.reshape(x, shape)) for name, x in columns.items()}

    histories = [progress.history for progress, _ in runs]
    furthest = max(history.steps for history in histories)
    grid = max(
        (h for h in histories if h.steps >= min(furthest, steps[-1])),
        key=lambda history: history.width * history.steps_per_iteration,
    ).grid()
    coordinates = layout.coordinates() | {"step": grid}
    curves: dict[str, np.ndarray] = {}
    for row, history in enumerate(histories):
        for name, curve in history.curves(grid).items():
            if name != "step":
                if name not in curves:
                    curves[name] = np.full((len(runs), *curve.shape), np.nan)
                curves[name][row] = curve
    for name, stack in curves.items():
        own = tuple(f"{name}_axis_{i}" for i in range(stack.ndim - 2))
        label = f"{name}_curve" if name in coordinates or name in variables else name
        variables[label] = ((*dims, "step", *own), stack.reshape(shape + stack.shape[1:]))
    if len(steps) > 1:
        variables["evaluation_return"] = ((*dims, "evaluation_step"), scores.reshape(*shape, -1))
        coordinates["evaluation_step"] = list(steps)
    return xr.Dataset(variables, coordinates)
