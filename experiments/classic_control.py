"""Every preset on the classic control tasks, on seeds that tuning never saw, beside published runs.

Runs are kept in results/classic_control/runs, so the same command goes on where it stopped, and
trains again only the presets that have changed.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main
from rljax.runs.presets import presets

ENVS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1")
# Single runs of rl-baselines3-zoo, with the same steps as our presets.
PUBLISHED = {
    "trpo": (500, -83.1, -107.3, 92.5, -174.6),
    "ppo": (500, -73.5, -110.4, 88.3, -172.2),
    "a2c": (500, -83.4, -111.3, 91.2, -163.0),
    "dqn": (500, -76.6, -100.8, None, None),
    "ddpg": (None, None, None, 93.5, -152.1),
}
SEEDS = range(100, 110)
RUNS = Path("results/classic_control/runs")


def scores(name: str, env_name: str, quick: bool) -> tuple[int, np.ndarray]:
    """The steps, and each seed's return after half of them and after all, as [2, seeds]."""
    algo, env, steps = rljax.preset(name, env_name)
    text = re.sub(r" at 0x\w+", "", f"{algo} {env_name} {env.discount} {steps}")
    settings = hashlib.sha256(text.encode()).hexdigest()[:8]
    options: dict[str, Any] = {"seeds": SEEDS, "eval_episodes": 100, "directory": RUNS / settings}
    if quick:
        steps, options = 4000, {"seeds": 2}
    found = rljax.compare({name: algo}, {env_name: env}, steps=steps, evaluations=2, **options)
    # A run that diverged counts as the worst.
    return steps, found.data["evaluation_return"].fillna(-np.inf).values[0, 0].T


def cell(name: str, env_name: str, quick: bool) -> dict[str, Any]:
    steps, (half, final) = scores(name, env_name, quick)
    low, high = rljax.statistics.bootstrap_interval(final, np.median)
    row = {"algorithm": name, "env": env_name, "steps": steps, "median": np.median(final)}
    row |= {"low": low, "high": high, "worst": final.min(), "at_half": np.median(half)}
    if name in PUBLISHED and (published := PUBLISHED[name][ENVS.index(env_name)]) is not None:
        bar = published - 0.05 * abs(published)
        row |= {"published": published, "match": row["median"] >= bar}
        row |= {"match_at_half": row["at_half"] >= bar}
    return row


def experiment(quick: bool) -> Report:
    pairs = [("trpo", ENVS[0])] if quick else [pair for pair in presets() if pair[1] in ENVS]
    rows = [cell(name, env_name, quick) for name, env_name in pairs]
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.1f}".format, na_rep=""))

    figure, axes = plt.subplots(1, len(ENVS), figsize=(16, 4.2), layout="constrained", sharey=True)
    for ax, env_name in zip(axes, ENVS, strict=True):
        part = table[table["env"] == env_name]
        ax.hlines(part["algorithm"], part["low"], part["high"])
        ax.plot(part["median"], part["algorithm"], "o", label="median, with its 95% interval")
        ax.plot(part["at_half"], part["algorithm"], "C0o", mfc="none", label="at half the steps")
        ax.plot(part["published"], part["algorithm"], "C3|", markersize=16, label="published")
        ax.set(title=env_name, xlabel="return")
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return {"rows": rows}, figure


if __name__ == "__main__":
    main(experiment)
