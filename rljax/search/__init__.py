"""Searching for discrete actions with a known model."""

from rljax.search.exhaustive import Expected, expectimax
from rljax.search.monte_carlo import Found, mcts, subtree
from rljax.search.policies import ExpectimaxPolicy, MCTSPolicy
from rljax.search.shortest_path import Route, dijkstra

__all__ = [
    "Expected",
    "ExpectimaxPolicy",
    "Found",
    "MCTSPolicy",
    "Route",
    "dijkstra",
    "expectimax",
    "mcts",
    "subtree",
]
