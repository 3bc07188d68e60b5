"""Exploration rules on a river: its near end pays a little, and its far end a lot."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main


def epsilon(start: float, end: float) -> rljax.EpsilonGreedy:
    """Rules of one form share their compiled code."""
    return rljax.EpsilonGreedy(rljax.schedules.Linear(start, end, duration=25_000))


RULES = {
    "greedy": epsilon(0, 0),
    "uniform": epsilon(1, 1),
    "ε-greedy, 0.1": epsilon(0.1, 0.1),
    "ε-greedy, 1 to 0.05": epsilon(1, 0.05),
    "Boltzmann, 0.3": rljax.Boltzmann(0.3),
    "UCB on the action": rljax.UCB(1),
    "UCB on the reward": rljax.UCB(1, added_to="reward"),
}


def river(length: int = 8) -> rljax.MDP:
    def step(place: int, stroke: str) -> Any:
        back, ahead = max(place - 1, 0), min(place + 1, length - 1)
        if stroke == "drift":
            return [(1.0, back, 0.05 * (place == 0))]
        prize = float(place == length - 1)
        return [(0.6, ahead, prize), (0.3, place, prize), (0.1, back, 0.0)]

    return rljax.MDP.from_function(step, length, ["drift", "swim"], 0.95, initial=0, time_limit=100)


def experiment(quick: bool) -> Report:
    mdp, seeds = river(), 2 if quick else 32
    figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    rows = []
    for name, rule in list(RULES.items())[-1 if quick else 0 :]:
        algo = rljax.QLearning(exploration=rule, exact_metrics=True)
        data = rljax.sweep(algo, mdp, seeds=seeds, steps=2000 if quick else 50_000).data
        for ax, metric in zip(axes, ("regret", "episode_return"), strict=True):
            ax.plot(data["step"], data[metric].mean("seed"), label=name)
        regret, earned = data["regret"][:, -1], data["episode_return"].mean()
        rows.append({"rule": name, "regret": np.mean(regret).item(), "earned": earned.item()})

    print(pd.DataFrame(rows).round(3).to_string(index=False))
    axes[0].set(xlabel="step", ylabel="exact regret of the greedy policy")
    axes[1].set(xlabel="step", ylabel="return while exploring")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"Q-learning on the river, mean of {seeds} seeds")
    return {"seeds": seeds, "rules": rows}, figure


if __name__ == "__main__":
    main(experiment)
