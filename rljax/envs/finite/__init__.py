"""Finite problems, as `rljax.problems`. Each is a function that returns an `MDP`.

A parameter that fixes no shape may be an array, which gives a batch, and may be traced. Every
problem also takes `time_limit` and `initial`, and `rljax.make` knows it by its function's name.
"""

from rljax.envs.finite.grids import (
    cliff_walking,
    dyna_maze,
    frozenlake_4x4,
    gridworld,
    gridworld_5x5,
    windy_gridworld,
)
from rljax.envs.finite.health import cancer_terminal_reward, epidemic, maass_kim_cancer
from rljax.envs.finite.random import garnet, random_dense
from rljax.envs.finite.stocks import inventory_poisson, jacks_car_rental, puterman_inventory
from rljax.envs.finite.textbook import (
    baird,
    baird_features,
    forest,
    gambler,
    maximization_bias,
    random_walk,
    taxi,
    wikipedia_mdp,
)

__all__ = [
    "baird",
    "baird_features",
    "cancer_terminal_reward",
    "cliff_walking",
    "dyna_maze",
    "epidemic",
    "forest",
    "frozenlake_4x4",
    "gambler",
    "garnet",
    "gridworld",
    "gridworld_5x5",
    "inventory_poisson",
    "jacks_car_rental",
    "maass_kim_cancer",
    "maximization_bias",
    "puterman_inventory",
    "random_dense",
    "random_walk",
    "taxi",
    "wikipedia_mdp",
    "windy_gridworld",
]

BY_NAME = {name: build for name, build in dict(vars()).items() if hasattr(build, "__wrapped__")}
