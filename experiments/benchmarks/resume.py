"""Kills a sweep with SIGKILL at 20 random moments, and compares its end with an undisturbed one."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import xarray as xr

import rljax
from experiments.driver import Report, run_driver


def the_sweep(steps: int, directory: Any, **options: Any) -> rljax.SweepResult:
    """It writes as often as it can, so that many kills land within a write."""
    lake = rljax.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    options |= {"seeds": 2, "steps": steps, "directory": directory, "checkpoint_seconds": 0}
    return rljax.sweep(
        rljax.QLearning(learning_rate=1), lake, {"learning_rate": [0.1, 0.5]}, **options
    )


def experiment(quick: bool) -> Report:
    kills, rng = 2 if quick else 20, random.Random(0)
    steps, reached, torn = kills * 20_000_000, [], 0
    with tempfile.TemporaryDirectory() as folder:
        parts = Path(folder, "parts")
        script = f"from experiments.benchmarks.resume import *; the_sweep({steps}, {folder!r})"
        for _ in range(kills):
            before = set(parts.glob("[0-9]*"))
            with subprocess.Popen([sys.executable, "-c", script]) as writer:
                while writer.poll() is None and set(parts.glob("[0-9]*")) <= before:
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 0.5))
                writer.kill()
            torn += any(parts.glob(".unfinished*"))
            reached.append(int(rljax.load(folder).data["steps"].sum()))
        resumed, whole = the_sweep(steps, folder), the_sweep(steps, None)
        xr.testing.assert_equal(resumed.data.drop_vars("seconds"), whole.data.drop_vars("seconds"))
        tables = [result.run(whole.best()).policy.q_values for result in (resumed, whole)]
        np.testing.assert_array_equal(*tables)
    print(f"Identical after {kills} kills, {torn} of them within a write.")

    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(layout="constrained")
    ax.plot(range(1, kills + 1), reached, "o-")
    ax.set(xlabel="kill", ylabel="steps on disk")
    return {
        "kills": kills,
        "within_a_write": torn,
        "steps_on_disk": reached,
        "of": 4 * steps,
    }, figure


if __name__ == "__main__":
    run_driver(experiment)
