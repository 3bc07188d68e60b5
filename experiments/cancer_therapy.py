"""Maass and Kim's three modalities: how the shape of the reward changes the best treatment.

M1 is strong and may be used once, M2 is mild, and M3 is surveillance. One call solves every shape.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

from experiments.driver import Report, main
from rljax import dp, problems

DECISIONS = 3
# The outcome's weight on side effects and its exponent, then the two rewards along the way.
SHAPES = {
    "base": (1 / 2, 2, 0, 0),
    "exponent 1.5": (1 / 2, 1.5, 0, 0),
    "exponent 3": (1 / 2, 3, 0, 0),
    "tumour weighs 2/3": (1 / 3, 2, 0, 0),
    "side effect weighs 2/3": (2 / 3, 2, 0, 0),
    "side effect counts each time": (1 / 2, 2, 1 / 4, 0),
    "tumour counts each time": (1 / 2, 2, 0, 1 / 4),
}


def experiment(quick: bool) -> Report:
    names = list(SHAPES)[: 2 if quick else None]
    weight, exponent, side_effect, tumour = np.array([SHAPES[name] for name in names]).T
    with jax.enable_x64():
        mdp = problems.maass_kim_cancer(side_effect_reward=side_effect, tumour_reward=tumour)
        outcome = problems.cancer_terminal_reward(weight, exponent)
        solution = jax.device_get(dp.finite_horizon(mdp, DECISIONS, outcome))
    patient = mdp.index(used=0, side_effect=5, tumour=5)
    values = dict(zip(names, solution.values[:, 0, patient], strict=True))
    print(*(f"{name}: V(0, 5, 5) = {value:.5f}" for name, value in values.items()), sep="\n")

    shown, model = 1 if quick else DECISIONS, problems.maass_kim_cancer()
    figure, axes = plt.subplots(
        shown,
        len(names),
        figsize=(2.9 * len(names), 3 * shown),
        layout="constrained",
        squeeze=False,
    )
    for (period, shape), ax in np.ndenumerate(axes):
        dp.plot_grid(model, policy=solution.policy[shape, period], at={"used": 0}, ax=ax)
        ax.set_title(f"{names[shape]}: decision {period + 1}", fontsize=9)
    figure.suptitle("Best modality while M1 is unused. Level 10 is death; ties show the first.")
    return {"values": values}, figure


if __name__ == "__main__":
    main(experiment)
