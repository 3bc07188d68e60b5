"""The cliff: Q-learning finds the shortest path, and SARSA the one that is safe to explore on."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main


def experiment(quick: bool) -> Report:
    cliff = rljax.problems.cliff_walking(time_limit=10**6)
    settings: dict[str, Any] = {"learning_rate": 0.5, "exploration": rljax.EpsilonGreedy(0.1)}
    kinds = [rljax.QLearning] if quick else [rljax.QLearning, rljax.SARSA, rljax.ExpectedSARSA]
    runs = 2 if quick else 200
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    summary: dict[str, Any] = {"runs": runs}
    for kind in kinds:
        returns = rljax.episode_curves(kind(**settings), cliff, episodes=500, runs=runs).returns
        late = np.asarray(returns)[:, 100:].mean(1)
        summary[kind.__name__] = {"episodes_101_to_500": late.mean(), "deviation": late.std()}
        print(f"{kind.__name__:>14}: {late.mean():.2f} ± {late.std() / runs**0.5:.2f} an episode")
        ax.plot(np.arange(1, 501), returns.mean(0), linewidth=1, label=kind.__name__)

    if not quick:
        windy = rljax.problems.windy_gridworld(time_limit=10**6)
        curves = rljax.episode_curves(rljax.SARSA(**settings), windy, episodes=250, runs=runs)
        ended = (np.cumsum(curves.lengths, axis=1) <= 8000).sum(1)
        summary["windy_episodes_in_8000_steps"] = {"mean": ended.mean(), "deviation": ended.std()}
        print(f"In the wind, SARSA ends {ended.mean():.1f} episodes in 8,000 steps.")

    ax.axhline(-13, color="black", linestyle="--", linewidth=0.8, label="optimum")
    ax.set(xlabel="episode", ylabel="return while exploring", ylim=(-100, 0))
    ax.set_title(f"Cliff walking at ε = 0.1, mean of {runs} runs")
    ax.legend(loc="lower right")
    return summary, figure


if __name__ == "__main__":
    main(experiment)
