"""Value iteration on a batch of forests: when is it best to cut, as fires grow likelier?

A stand ages by one class a year unless it burns. Cutting pays 1, or 2 in the oldest class, where
waiting pays 4 a year. One call solves every pair of fire risk and discount.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main

AGES = 20
WAIT, CUT = 0, 1


def forests(fire: np.ndarray, discount: np.ndarray) -> rljax.MDP:
    successors = np.zeros((AGES, 2, 2), int)
    successors[:, WAIT, 1] = np.minimum(np.arange(AGES) + 1, AGES - 1)
    probabilities = np.zeros((*fire.shape, AGES, 2, 2))
    probabilities[...] = np.stack([fire, 1 - fire], axis=-1)[..., None, None, :]
    rewards = np.zeros((AGES, 2))
    rewards[1:, CUT], rewards[-1] = 1, (4, 2)
    return rljax.MDP.from_sparse(successors, probabilities, rewards, discount)


def experiment(quick: bool) -> Report:
    points = 6 if quick else 64
    fire, discount = np.linspace(0, 0.3, points), np.linspace(0.8, 0.99, points)
    with jax.enable_x64():
        solution = jax.device_get(
            rljax.dp.value_iteration(forests(fire[:, None], discount), tol=1e-6)
        )

    panels = {
        "Value of bare land, times (1 - discount)": solution.values[..., 0] * (1 - discount),
        "Age classes in which to cut": (solution.policy == CUT).sum(-1),
        "Sweeps to an error below 1e-6": solution.iterations,
    }
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), sharey=True, layout="constrained")
    for ax, (title, table) in zip(axes, panels.items(), strict=True):
        scale = "linear" if "cut" in title else "log"
        figure.colorbar(ax.pcolormesh(discount, fire, table, norm=scale))
        ax.set(title=title, xlabel="discount")
    axes[0].set(ylabel="yearly chance of fire")

    summary = {
        "problems": solution.converged.size,
        "largest_error_bound": solution.error_bound.max(),
        "median_sweeps": np.median(solution.iterations),
    }
    print(*(f"{name}: {value:.4g}" for name, value in summary.items()), sep="\n")
    return summary, figure


if __name__ == "__main__":
    main(experiment)
