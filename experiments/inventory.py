"""Stock control under Poisson demand: when to order, and which costs matter most to the profit.

The sensitivities are one gradient through the exact solver.
"""

from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main
from rljax import dp, problems

BASE = {"price": 8.0, "fixed_cost": 4.0, "unit_cost": 2.0, "holding_cost": 1.0, "mean_demand": 3.0}


def experiment(quick: bool) -> Report:
    capacity, horizon = (3, 3) if quick else (10, 12)

    def profit(settings: dict[str, Any]) -> jax.Array:
        """Discounted, from an empty store."""
        return rljax.solve(problems.inventory_poisson(capacity, **settings)).values[0]

    with jax.enable_x64():
        mdp = problems.inventory_poisson(capacity, **BASE)
        discounted, average = jax.device_get((rljax.solve(mdp), dp.average_reward(mdp)))
        season = jax.device_get(dp.finite_horizon(mdp.replace(discount=1), horizon))
        slopes = jax.device_get(jax.jit(jax.grad(profit))(BASE))
    value = discounted.values[0]
    elasticities = {name: slopes[name] * BASE[name] / value for name in BASE}
    print(mdp.table(discounted).round(2))
    print(f"Long-run profit per period: {average.gain[0]:.4f}")
    print(*(f"d profit / d {name}: {slopes[name]:.3f}" for name in BASE), sep="\n")

    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    axes[0].bar(np.arange(capacity + 1), discounted.policy)
    axes[0].set(title="Best order at discount 0.9", xlabel="stock", ylabel="order")
    figure.colorbar(axes[1].imshow(season.policy.T, origin="lower", aspect="auto"), label="order")
    axes[1].set(
        title=f"Best order in a season of {horizon} periods", xlabel="period", ylabel="stock"
    )
    bars = axes[2].barh([name.replace("_", " ") for name in BASE], list(elasticities.values()))
    axes[2].bar_label(bars, fmt="{:+.2f}", padding=2)
    axes[2].margins(x=0.15)
    axes[2].set(title="Change in profit for a 1% rise", xlabel="%")
    summary = {"profit": value, "orders": discounted.policy, "gain": average.gain[0]}
    return summary | {"gradient": slopes, "elasticities": elasticities}, figure


if __name__ == "__main__":
    main(experiment)
