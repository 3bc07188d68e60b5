"""Plain and natural policy gradients, TRPO and PPO on CartPole, across five decades of step size.

All four see rollouts of the same size, and fit the same critic in the same way. The plain
gradient is one Adam step on each rollout.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main

# TRPO's defaults, where those of the others differ.
ALIKE: dict[str, Any] = {"rollout_length": 64, "batch_size": 128, "critic_epochs": 5}
ALIKE |= {"gae_lambda": 0.95, "max_grad_norm": None}
ALIKE |= {"normalize_advantages": True, "normalize_rewards": False}

LEARNING_RATES = {"learning_rate": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]}
REGIONS = {"max_kl": [1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0]}
METHODS = {
    "TRPO": (rljax.TRPO(), REGIONS),
    "natural gradient": (rljax.NaturalPolicyGradient(), REGIONS),
    "PPO": (rljax.PPO(**ALIKE), LEARNING_RATES),
    "plain gradient": (rljax.A2C(**ALIKE), LEARNING_RATES),
}


def experiment(quick: bool) -> Report:
    seeds, steps = (2, 4000) if quick else (8, 50_000)
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained", sharey=True)
    summary = {}
    for name, (algo, grid) in list(METHODS.items())[: 1 if quick else None]:
        ((field, sizes),) = grid.items()
        result = rljax.sweep(algo, "CartPole-v1", grid, seeds=seeds, steps=steps)
        # A run that diverged scores 0, below any episode.
        mean, low, high = rljax.statistics.mean_interval(result.data["final_return"].fillna(0), 1)
        summary[name] = {field: sizes, "mean": mean, "low": low, "high": high}
        print(f"{name}, by {field}:", dict(zip(sizes, np.round(mean).tolist(), strict=True)))

        ax = axes[int(grid is LEARNING_RATES)]
        ax.semilogx(sizes, mean, "o-", label=name)
        ax.fill_between(sizes, low, high, alpha=0.2, linewidth=0)
        ax.set(xlabel=field, ylim=(0, 520))
        ax.legend(frameon=False)
    axes[0].set(ylabel="final return")
    figure.suptitle(f"CartPole-v1 after {steps:,} steps: mean of {seeds} seeds, with 95% bands")
    return summary, figure


if __name__ == "__main__":
    main(experiment)
