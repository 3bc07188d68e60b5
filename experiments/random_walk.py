"""The 19-state random walk: n-step TD does best between one step and Monte Carlo."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main

EXACT = np.linspace(-0.9, 0.9, 19)


def error(state: Any) -> Any:
    return ((state.values - EXACT) ** 2).mean() ** 0.5


def experiment(quick: bool) -> Report:
    walk, runs = rljax.problems.random_walk(19), 2 if quick else 100
    rates = np.arange(1, 21) / 20
    figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    rows = []
    for n in [4] if quick else [1, 2, 4, 8, 16, 32, 64]:
        errors = [
            rljax.episode_curves(
                rljax.TD(n_step=n, learning_rate=rate, rollout_length=250),
                walk,
                episodes=10,
                runs=runs,
                measure=error,
            ).measured
            for rate in rates
        ]
        means = np.mean(errors, axis=(1, 2))
        spread = np.array(errors[means.argmin()]).mean(1).std() / runs**0.5
        rows.append({"n": n, "rate": rates[means.argmin()], "error": means.min(), "±": spread})
        ax.plot(rates, means, label=f"n = {n}")

    print(pd.DataFrame(rows).round(3).to_string(index=False))
    ax.set(xlabel="learning rate", ylabel="RMS error over the first 10 episodes", ylim=(0.25, 0.55))
    ax.set_title(f"n-step TD on the random walk, mean of {runs} runs")
    ax.legend(loc="lower left", ncols=2)
    return {"runs": runs, "best": rows}, figure


if __name__ == "__main__":
    main(experiment)
