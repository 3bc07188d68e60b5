"""Dyna-Q in a maze: planning on a learnt model saves real episodes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main


def experiment(quick: bool) -> Report:
    maze, runs = rljax.problems.dyna_maze(time_limit=10**6), 2 if quick else 300
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    rows = []
    for planning_steps in [5] if quick else [0, 5, 50]:
        algo = rljax.DynaQ(planning_steps, learning_rate=0.1, rollout_length=250)
        steps = np.array(rljax.episode_curves(algo, maze, episodes=50, runs=runs).lengths).mean(0)
        found = {"first_below_25": np.argmax(steps < 25) + 1, "last_10": steps[-10:].mean()}
        rows.append({"planning_steps": planning_steps, **found})
        ax.semilogy(np.arange(1, 51), steps, label=f"{planning_steps} planning steps")

    print(pd.DataFrame(rows).round(2).to_string(index=False))
    ax.axhline(14, color="black", linestyle="--", linewidth=0.8, label="shortest path")
    ax.set(xlabel="episode", ylabel="steps", title=f"Dyna-Q in the maze, mean of {runs} runs")
    ax.legend()
    return {"runs": runs, "results": rows}, figure


if __name__ == "__main__":
    main(experiment)
