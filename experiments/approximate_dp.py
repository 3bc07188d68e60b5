"""Approximate dynamic programming beside its error bound, and tile-coded SARSA on MountainCar."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main

SOLVERS: dict[str, Any] = {
    "value iteration, sup": (rljax.approximate_value_iteration, "sup"),
    "value iteration, L1": (rljax.approximate_value_iteration, "l1"),
    "value iteration, L2": (rljax.approximate_value_iteration, "l2"),
    "policy iteration, L2": (rljax.approximate_policy_iteration, "l2"),
}
ORDERS = [1, 2, 3, 5, 8, 12, 19]


def chain(length: int = 20) -> rljax.MDP:
    def step(place: int, move: int) -> Any:
        ahead, back = (int(np.clip(place + way * move, 0, length - 1)) for way in (1, -1))
        reward = {3: 1.0, 15: 1.5}.get(place, 0.0)
        return [(0.9, ahead, reward), (0.1, back, reward)]

    return rljax.MDP.from_function(step, length, [-1, 1], 0.9)


def experiment(quick: bool) -> Report:
    mdp, rows = chain(), []
    optimum, table = rljax.solve(mdp).values, rljax.feature_table(mdp, rljax.features.Fourier(19))
    for name, order in itertools.product(list(SOLVERS)[-1 if quick else 0 :], ORDERS):
        solver, norm = SOLVERS[name]
        # Zeroed columns keep one shape, and so one compilation.
        found = solver(mdp, table * (np.arange(20) <= order), norm=norm, iterations=60)
        loss = (optimum - rljax.dp.evaluate_policy(mdp, found.policy)).max()
        bounds = {"bound": float(found.error_bound), "limit_bound": float(found.limit_bound)}
        rows.append({"method": name, "features": order + 1, "loss": float(loss), **bounds})
    frame = pd.DataFrame(rows)
    print(frame.round(3).to_string(index=False))

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    for method, part in frame.groupby("method"):
        (line,) = left.plot(part["features"], part["loss"], marker="o", label=method)
        left.plot(part["features"], part["bound"], linestyle="--", color=line.get_color())
    left.set_yscale("symlog", linthresh=0.1)
    left.set(xlabel="Fourier features", title="True loss, and its bound (dashed)", ylim=0)
    left.legend(fontsize="small")

    seeds, steps = (1, 1000) if quick else (8, 300_000)
    result = rljax.sweep(rljax.SemiGradientSARSA(), "MountainCar-v0", seeds=seeds, steps=steps)
    result.plot(ax=middle).set_title("Tile-coded SARSA on MountainCar")
    grid = np.stack(np.meshgrid(np.linspace(-1.2, 0.5, 80), np.linspace(-0.07, 0.07, 80)), -1)
    cost = -result.run(seed=0).policy.action_values(grid).max(-1)
    figure.colorbar(right.pcolormesh(grid[..., 0], grid[..., 1], cost))
    right.set(xlabel="position", ylabel="velocity", title="Its discounted cost to go")
    returns = result.data["final_return"].values
    print(f"MountainCar: median return {np.median(returns):.1f} over {seeds} seeds")
    return {"chain": rows, "mountain_car_returns": returns}, figure


if __name__ == "__main__":
    main(experiment)
