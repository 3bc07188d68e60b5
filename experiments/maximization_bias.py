"""Maximisation bias: Q-learning prefers a losing gamble among many, and double Q-learning not."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main


def experiment(quick: bool) -> Report:
    mdp, runs = rljax.problems.maximization_bias(), 20 if quick else 10_000
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    summary: dict[str, Any] = {"runs": runs}
    for kind in [rljax.QLearning] if quick else [rljax.QLearning, rljax.DoubleQLearning]:
        algo = kind(learning_rate=0.1, exploration=rljax.EpsilonGreedy(0.1), rollout_length=100)
        # Only an episode that goes left takes two steps.
        left = np.mean(rljax.episode_curves(algo, mdp, episodes=300, runs=runs).lengths == 2, 0)
        found = {
            "peak": left.max(),
            "peak_episode": left.argmax() + 1,
            "last_20": left[-20:].mean(),
        }
        summary[kind.__name__] = found
        print(kind.__name__, *(f"{name} {value:.3g}" for name, value in found.items()), sep=", ")
        ax.plot(np.arange(1, 301), left, label=kind.__name__)

    ax.axhline(0.05, color="black", linestyle="--", linewidth=0.8, label="best at ε = 0.1")
    ax.set(xlabel="episode", ylabel="share that goes left", ylim=(0, 1))
    ax.set_title(f"Maximisation bias, over {runs:,} runs")
    ax.legend()
    return summary, figure


if __name__ == "__main__":
    main(experiment)
