"""Exact dynamic programming on finite MDPs."""

from rljax.dp.analysis import (
    Chain,
    action_values,
    advantages,
    expected_return,
    induced_chain,
    occupancy,
    regret,
    stationary_distribution,
)
from rljax.dp.discounted import (
    evaluate_policy,
    modified_policy_iteration,
    policy_iteration,
    q_iteration,
    soft_value_iteration,
    solve,
    value_iteration,
)
from rljax.dp.operators import bellman_expectation, bellman_optimality, greedy_policy, q_values
from rljax.dp.solution import QSolution, Solution

__all__ = [
    "Chain",
    "QSolution",
    "Solution",
    "action_values",
    "advantages",
    "bellman_expectation",
    "bellman_optimality",
    "evaluate_policy",
    "expected_return",
    "greedy_policy",
    "induced_chain",
    "modified_policy_iteration",
    "occupancy",
    "policy_iteration",
    "q_iteration",
    "q_values",
    "regret",
    "soft_value_iteration",
    "solve",
    "stationary_distribution",
    "value_iteration",
]
