"""How benchmarks time their contenders, and report the result."""

import json
import os
import platform
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import matplotlib.pyplot as plt
import pandas as pd

from experiments.driver import Report


class Timing(NamedTuple):
    """A call's result, the seconds of its first run, and those of its fastest later one."""

    result: Any
    first: float
    warm: float

    @property
    def compile(self) -> float:
        """What the first call took beyond a warm one."""
        return max(0.0, self.first - self.warm)


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result and its seconds."""
    began = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - began


def measure(call: Callable[[], Any], repeats: int = 5) -> Timing:
    """Time a first call, and `repeats` more."""
    result, first = once(call)
    return Timing(result, first, min(once(call)[1] for _ in range(repeats)))


def cores() -> int:
    """The cores that this process, and so each contender, may use. Set them with `taskset`."""
    return len(os.sched_getaffinity(0))


def run_peer(variable: str, script: Path, **settings: Any) -> dict[str, Any] | None:
    """Run a script in the peer's own environment, whose Python an environment variable names.

    The script gets its settings as JSON, and prints JSON on its last line.
    """
    if variable not in os.environ:
        print(f"{variable} is not set, so that peer is left out.")
        return None
    command = [os.environ[variable], "-P", str(script), json.dumps(settings)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def report(rows: list[dict[str, Any]]) -> Report:
    """Print rows that have a `workload` and, where a peer ran, a `speedup`, and plot the latter."""
    table = pd.DataFrame(rows).set_index("workload")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(table.to_string(float_format="{:.3g}".format))
    print(f"{cores()} cores; peak memory of the whole process {peak:.0f} MB.")

    figure, ax = plt.subplots(figsize=(8, 1.5 + 0.35 * len(rows)), layout="constrained")
    bars = ax.barh(table.index, [row.get("speedup", 0) for row in rows])
    ax.bar_label(bars, fmt="{:.1f}×")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.set(xlabel="times faster than the peer, warm")
    machine = {"cores": cores(), "python": platform.python_version(), "jax": jax.__version__}
    return machine | {"peak_megabytes": peak, "rows": rows}, figure
