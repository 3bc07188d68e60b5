"""Monte Carlo tree search on random MDPs: how close it comes to the exact Q* as it runs longer.

Regret is V*(s) - Q*(s, a) for the chosen action, and the error is that of its estimated value.
Both are means over every state. Leaves are valued by random rollouts.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main

STATES, ACTIONS, DISCOUNT = 256, 3, 0.7
CHANCES = {"deterministic": [1.0, 0.0], "stochastic": [0.7, 0.3]}


def random_mdp(chances: list[float]) -> rljax.MDP:
    random, shape = np.random.default_rng(7), (STATES, ACTIONS, len(chances))
    tables = random.integers(STATES, size=shape), np.broadcast_to(chances, shape)
    return rljax.MDP.from_sparse(*tables, random.random(shape[:2]), DISCOUNT)


@functools.partial(jax.jit, static_argnames=("simulations", "backup"))
def errors(mdp: rljax.MDP, exact: jax.Array, simulations: int, backup: str) -> Any:
    def one(state: jax.Array) -> jax.Array:
        found = rljax.search.mcts(mdp, state, state, simulations=simulations, backup=backup)
        worth = exact[state, found.action]
        return jnp.stack([exact[state].max() - worth, abs(found.q_values[found.action] - worth)])

    return jax.lax.map(one, jnp.arange(STATES)).mean(0)


def experiment(quick: bool) -> Report:
    budgets, backups = ([64], ["mean"]) if quick else ([4**i for i in range(2, 8)], ["mean", "max"])
    rows = []
    for kind, backup, simulations in itertools.product(CHANCES, backups, budgets):
        mdp = random_mdp(CHANCES[kind])
        exact = rljax.dp.q_values(mdp, rljax.solve(mdp).values)
        regret, error = errors(mdp, exact, simulations, backup).tolist()
        settings = {"mdp": kind, "backup": backup, "simulations": simulations}
        rows.append(settings | {"regret": regret, "error of Q": error})
    table = pd.DataFrame(rows).pivot(index="simulations", columns=["mdp", "backup"])
    print(table.to_string(float_format="{:.2g}".format))

    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for ax, name in zip(axes, ("regret", "error of Q"), strict=True):
        table[name].plot(ax=ax, logx=True, marker="o", title=f"Mean {name}")
        ax.set_yscale("symlog", linthresh=1e-4)
        ax.set_ylim(0, 2 * table[name].max(axis=None))
    return {"rows": rows}, figure


if __name__ == "__main__":
    main(experiment)
