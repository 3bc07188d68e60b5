"""Every algorithm with its defaults: through `unroll`, `train`, `sweep` and the command line.

Each runs in a process of its own, so that its compilation and its peak memory are its own.
"""

import functools
import multiprocessing
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.benchmarks.timing import measure, once
from experiments.driver import Report, run_driver
from rljax.runs.cli import algorithms

CONTINUOUS_ONLY = (rljax.DDPG, rljax.TD3, rljax.SAC, rljax.AnalyticPolicyGradient)


def problems(algo: Any) -> tuple[Any, ...]:
    """A small and a large one, on which no algorithm's speed was tuned."""
    family = type(algo).__module__.split(".")[1]
    if family == "tabular":
        return tuple(rljax.problems.garnet(n, 6, 3, ending=0.01) for n in (20, 20_000))
    if family == "linear":
        return rljax.make("MountainCar-v0"), rljax.make("Acrobot-v1")
    if isinstance(algo, rljax.GuidedTreeSearch):
        return rljax.make("MountainCar-v0"), rljax.make("Acrobot-v1")
    if family == "model_based" or isinstance(algo, CONTINUOUS_ONLY):
        ring = 0.6 * np.eye(64) + 0.3 * np.roll(np.eye(64), 1, axis=0)
        tables = {"A": ring, "B": 0.1 * np.eye(64)[:, ::4], "Q": np.eye(64), "R": np.eye(16)}
        return rljax.make("PendulumSwingUp-v0"), rljax.make("LinearQuadratic-v0", **tables)
    return rljax.make("Catch-bsuite"), rljax.make("Asterix-MinAtar")


def calibrated(algo: Any, env: Any, seconds: float) -> tuple[float, Any, int]:
    """The time to compile, a run past any warm-up, and the iterations that take `seconds`."""
    run, first = once(lambda: rljax.train(algo, env, steps=1))
    compile_s = first - run.seconds
    # The first iteration also waits for the state to be filled.
    run = rljax.train(algo, env, steps=1, state=run.state)
    while run.seconds < seconds / 8:
        run = rljax.train(algo, env, steps=2 * run.steps, state=run.state)
    return (
        compile_s,
        run,
        max(1, round(run.steps * seconds / run.seconds / algo.steps_per_iteration)),
    )


def profile(name: str) -> dict[str, Any]:
    algo = algorithms()[name]()
    small, large = problems(algo)
    compile_s, warm, iterations = calibrated(algo, small, 1.0)
    steps, start = (
        iterations * algo.steps_per_iteration,
        jax.jit(algo.init)(jax.random.key(0), small),
    )
    calls: dict[str, Any] = {
        "unroll": functools.partial(rljax.unroll, algo, small, start, iterations),
        "train": functools.partial(rljax.train, algo, small, steps=steps),
        "sweep": functools.partial(rljax.sweep, algo, small, steps=steps, seeds=1, eval_episodes=1),
        "tenth": functools.partial(rljax.train, algo, small, steps=steps // 10, state=warm.state),
    }
    # In turns, so that a change in the machine's speed falls on all alike.
    times = np.min([[once(call)[1] for call in calls.values()] for _ in range(3)], axis=0)
    seconds = dict(zip(calls, times, strict=True))
    tenth = -(-(steps // 10) // algo.steps_per_iteration)
    large_compile_s, run, _ = calibrated(algo, large, 1.0)
    return {
        "algorithm": type(algo).__name__,
        "compile_s": compile_s,
        "steps_per_s": steps / seconds["train"],
        "train_over_unroll": seconds["train"] / seconds["unroll"],
        "sweep_over_unroll": seconds["sweep"] / seconds["unroll"],
        "tenfold": 10 * (seconds["train"] / iterations) / (seconds["tenth"] / tenth),
        "large_compile_s": large_compile_s,
        "large_steps_per_s": run.steps / run.seconds,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def from_the_shell() -> dict[str, float]:
    """The seconds of whole processes."""
    command = "from rljax.runs.cli import main; raise SystemExit(main({!r}.split()))".format
    scripts = {
        "import jax, flax": "import jax, flax.linen",
        "import rljax": "import rljax",
        "rljax list": command("list"),
        "rljax sweep qlearning taxi": command("sweep qlearning taxi"),
        "rljax sweep ppo Acrobot-v1": command("sweep ppo Acrobot-v1"),
    }
    call = functools.partial(subprocess.run, check=True, capture_output=True)
    return {
        name: measure(
            functools.partial(call, [sys.executable, "-c", script]), 1 if "sweep" in name else 4
        ).warm
        for name, script in scripts.items()
    }


def experiment(quick: bool) -> Report:
    names, rows = ["qlearning"] if quick else list(algorithms()), []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for row in pool.map(profile, names):
            print(*(f"{x:.3g}" if isinstance(x, float) else x for x in row.values()), flush=True)
            rows.append(row)
    table, shell = pd.DataFrame(rows).set_index("algorithm"), from_the_shell()
    print(table.to_string(float_format="{:.3g}".format), pd.Series(shell).round(2), sep="\n")
    figure, ax = plt.subplots(figsize=(7, 8), layout="constrained")
    table[["compile_s", "large_compile_s"]].plot.barh(ax=ax, xlabel="seconds to compile")
    return {"rows": rows, "shell_seconds": shell}, figure


if __name__ == "__main__":
    run_driver(experiment)
