import rljax
from tests.references import random_tables

CASES = {
    "QLearning-mdp": lambda: (
        rljax.QLearning(rollout_length=20),
        random_tables(0, 1).member(0).dense(),
    ),
    "QLearning-gymnax": lambda: (rljax.QLearning(rollout_length=20), rljax.make("FrozenLake-misc")),
}
