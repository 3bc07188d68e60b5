"""How a sweep's time and memory grow with its runs, and what a directory adds.

Each family runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import matplotlib.pyplot as plt
import pandas as pd

import rljax
from experiments.benchmarks.timing import once
from experiments.driver import Report, run_driver


def scale(family: str, runs: int, steps: int) -> dict[str, Any]:
    taxi = rljax.MDP.from_gymnasium(gymnasium.make("Taxi-v4"))
    problem = (rljax.TRPO(), "CartPole-v1") if family == "TRPO" else (rljax.QLearning(), taxi)

    def seconds(seeds: int, **options: Any) -> float:
        return once(lambda: rljax.sweep(*problem, seeds=seeds, steps=steps, **options))[1]

    seconds(1)
    row = {"family": family, "runs": runs, "steps": steps}
    row |= {"tenth_s": seconds(runs // 10) * runs / 10 / (runs // 10), "all_s": seconds(runs)}
    with tempfile.TemporaryDirectory() as folder:
        row["stored_s"] = seconds(runs, directory=folder)
    return row | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def experiment(quick: bool) -> Report:
    cases = (
        [("QLearning", 20, 1000)]
        if quick
        else [("QLearning", 10_000, 20_000), ("TRPO", 256, 100_000)]
    )
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        table = pd.DataFrame(list(pool.map(scale, *zip(*cases, strict=True))))
    print(table.round(2).to_string(index=False))
    figure, ax = plt.subplots(layout="constrained")
    table.plot.bar("family", ["tenth_s", "all_s", "stored_s"], ax=ax, ylabel="seconds", rot=0)
    return {"rows": table.to_dict("records")}, figure


if __name__ == "__main__":
    run_driver(experiment)
