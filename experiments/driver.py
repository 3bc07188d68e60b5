"""What every driver shares: its command line, and the files that it writes."""

import dataclasses
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import matplotlib
import numpy as np
import tyro
from matplotlib.figure import Figure

# A summary that JSON can hold, and a figure.
Report = tuple[dict[str, Any], Figure]


def run_driver(experiment: Callable[[bool], Report], args: Sequence[str] | None = None) -> None:
    """Parse `--out` and `--quick`, call `experiment(quick)`, and write summary.json and a PNG."""
    name = Path(experiment.__code__.co_filename).stem

    @dataclasses.dataclass
    class Options:
        out: Path = Path("results") / name
        """The folder for summary.json and the figure."""
        quick: bool = False
        """A smoke run of a few seconds, whose numbers mean little."""

    options = tyro.cli(Options, args=args, description=experiment.__globals__["__doc__"])
    options.out.mkdir(parents=True, exist_ok=True)
    matplotlib.use("agg")

    began = time.perf_counter()
    summary, figure = experiment(options.quick)
    summary |= {"quick": options.quick, "seconds": time.perf_counter() - began}
    (options.out / "summary.json").write_text(json.dumps(_plain(summary), indent=2) + "\n")
    figure.savefig(options.out / f"{name}.png", dpi=130)
    print(f"Wrote summary.json and {name}.png to {options.out} in {summary['seconds']:.1f} s.")


def main(experiment: Callable[[bool], Report]) -> None:
    """Run a driver from the shell. Compiled code is kept, so that the next run starts sooner."""
    jax.config.update("jax_compilation_cache_dir", str(Path("results") / ".compiled"))
    run_driver(experiment)


def _plain(value: Any) -> Any:
    """Arrays as lists, and NaN as null, which strict JSON readers need."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
