"""Exact dynamic programming on finite MDPs."""

from rljax.dp.discounted import (
    evaluate_policy,
    modified_policy_iteration,
    policy_iteration,
    solve,
    value_iteration,
)
from rljax.dp.operators import bellman_expectation, bellman_optimality, greedy_policy, q_values
from rljax.dp.solution import Solution

__all__ = [
    "Solution",
    "bellman_expectation",
    "bellman_optimality",
    "evaluate_policy",
    "greedy_policy",
    "modified_policy_iteration",
    "policy_iteration",
    "q_values",
    "solve",
    "value_iteration",
]
