"""Inverse RL on a slippery gridworld: recover a reward from an expert's episodes, and plan with it.

The expert is optimal for a reward that avoids mud and seeks a goal, and neither method sees that
reward. Each policy is evaluated exactly, from every cell, under the true reward. The loss is the
share of the expert's value that it misses. Cloning copies the expert where it was seen.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main
from rljax import imitation

TERRAIN = np.array(
    [
        list(row)
        for row in """
        ....~~....
        .~~.~~..G.
        .~~.~~....
        .~~.~~~~~.
        ..........
        ~~~~.,,,,.
        ...~.,,,,.
        ...~.,,,,.
        ...~......
        ......~~..
        """.split()  # noqa: SIM905
    ]
)
REWARDS = {".": -1.0, ",": -2.0, "~": -6.0, "G": 0.0}
KINDS = (TERRAIN.reshape(-1, 1) == list(REWARDS)).astype(float)


def world() -> rljax.MDP:
    layout = ["".join(row) for row in np.where(TERRAIN == "G", "G", ".")]
    grid = rljax.problems.gridworld(layout, slip=0.1, discount=0.95)
    rewards = np.repeat(KINDS @ np.array([*REWARDS.values()])[:, None], 4, axis=1)
    return grid.replace(rewards=rewards, initial=(1 - KINDS[:, -1]) / (TERRAIN.size - 1))


@jax.jit
def explain(mdp: rljax.MDP, paths: Any, features: jax.Array) -> Any:
    """The inferred reward, and the best policy for it."""
    found = imitation.max_causal_entropy(mdp, paths, features)
    return found, rljax.solve(mdp.replace(rewards=found.rewards)).policy


def experiment(quick: bool) -> Report:
    mdp, counts = world(), [16] if quick else [4, 16, 64, 256]
    expert = rljax.solve(mdp).policy
    best = float(rljax.dp.expected_return(mdp, expert))
    features = {"by terrain": KINDS} | ({} if quick else {"by cell": np.eye(TERRAIN.size)})
    rows, rewards = [], {"true": np.asarray(mdp.rewards)}
    for seed in range(100, 101 if quick else 105):
        every = rljax.simulate(expert, mdp, episodes=counts[-1], seed=seed, length=60)
        for count in counts:
            paths = every._replace(valid=every.valid & (jnp.arange(counts[-1]) < count)[:, None])
            cloned = np.full(mdp.rewards.shape, 0.25)
            seen, taken = imitation.demonstrations(paths)
            cloned[seen] = np.eye(4)[taken]
            policies = {"cloning": (cloned, True)}
            for name, table in features.items():
                found, policy = explain(mdp, paths, table)
                policies[f"reward {name}"] = np.eye(4)[policy], bool(found.converged)
                rewards[f"{name}, from {count} episodes"] = np.asarray(found.rewards)
            for method, (policy, converged) in policies.items():
                loss = 100 * (best - float(rljax.dp.expected_return(mdp, policy))) / abs(best)
                row = {"method": method, "episodes": count, "seed": seed, "loss": loss}
                rows.append(row | {"converged": converged})
    table = pd.DataFrame(rows).pivot_table("loss", "episodes", "method", aggfunc="median")
    print(f"Median loss, in % of the expert's value of {best:.2f}:")
    print(table.to_string(float_format="{:.2f}".format))

    figure, axes = plt.subplots(1, 4, figsize=(15, 3.6), layout="constrained")
    table.clip(lower=0.01).plot(ax=axes[0], loglog=True, marker="o", ylabel="median loss, %")
    shown = ["true", *(f"{name}, from {counts[-1]} episodes" for name in features)]
    for ax, name in zip(axes[1:], shown, strict=False):
        image = ax.imshow(rewards[name][:, 0].reshape(TERRAIN.shape))
        ax.set(title=f"Reward: {name}", xticks=[], yticks=[])
        figure.colorbar(image)
    return {"expert_value": best, "rows": rows}, figure


if __name__ == "__main__":
    main(experiment)
