"""Baird's star: with features, bootstrapping and off-policy data together, TD diverges."""

from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main

START = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])
SOLID, MOSTLY_DASHED = [1] * 7, np.tile([6 / 7, 1 / 7], (7, 1))


def experiment(quick: bool) -> Report:
    mdp, features = rljax.problems.baird(), rljax.problems.baird_features()
    settings: dict[str, Any] = {"learning_rate": 0.01, "sweeps": 1000, "params": START}
    weights = {
        "off-policy, expected": rljax.expected_td(mdp, features, SOLID, **settings),
        "on-policy, expected": rljax.expected_td(
            mdp, features, SOLID, distribution=np.eye(7)[6], **settings
        ),
    }
    if not quick:
        algo = rljax.SemiGradientTD(
            SOLID,
            features=features,
            exploration=MOSTLY_DASHED,
            learning_rate=0.01,
            rollout_length=1,
        )
        state = algo.init(jax.random.key(0), mdp)
        state = state._replace(estimate=state.estimate._replace(params=START[:, None]))
        path = []
        for _ in range(1000):
            state, _ = rljax.unroll(algo, mdp, state, 1)
            path.append(state.params[:, 0])
        weights["off-policy, sampled"] = jax.numpy.asarray(np.array(path))

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
    for ax, (name, history) in zip(axes, weights.items(), strict=False):
        ax.plot(history, label=[f"θ{i}" for i in range(1, 9)])
        ax.set(xlabel="update", ylabel="weight", title=name)
        print(f"{name}: {np.round(np.asarray(history[-1], float), 2)}")
    axes[0].legend(ncols=2)
    return {name: history[-1] for name, history in weights.items()}, figure


if __name__ == "__main__":
    main(experiment)
