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
from rljax.dp.average import AverageSolution, average_reward
from rljax.dp.decision_rules import TimeDependentPolicy, evaluate_history_rule, markov_equivalent
from rljax.dp.discounted import (
    evaluate_policy,
    modified_policy_iteration,
    policy_iteration,
    q_iteration,
    soft_value_iteration,
    solve,
    value_iteration,
)
from rljax.dp.horizon import HorizonSolution, evaluate_finite_horizon, finite_horizon
from rljax.dp.operators import bellman_expectation, bellman_optimality, greedy_policy, q_values
from rljax.dp.plots import plot_grid
from rljax.dp.policy_search import (
    Ascent,
    LowerBounds,
    ideal_trpo,
    lower_bounds,
    natural_gradient,
    policy_gradient,
    softmax_policy,
    surrogate,
)
from rljax.dp.solution import QSolution, Solution
from rljax.dp.teaching import Iterates, iterates

__all__ = [
    "Ascent",
    "AverageSolution",
    "Chain",
    "HorizonSolution",
    "Iterates",
    "LowerBounds",
    "QSolution",
    "Solution",
    "TimeDependentPolicy",
    "action_values",
    "advantages",
    "average_reward",
    "bellman_expectation",
    "bellman_optimality",
    "evaluate_finite_horizon",
    "evaluate_history_rule",
    "evaluate_policy",
    "expected_return",
    "finite_horizon",
    "greedy_policy",
    "ideal_trpo",
    "induced_chain",
    "iterates",
    "lower_bounds",
    "markov_equivalent",
    "modified_policy_iteration",
    "natural_gradient",
    "occupancy",
    "plot_grid",
    "policy_gradient",
    "policy_iteration",
    "q_iteration",
    "q_values",
    "regret",
    "soft_value_iteration",
    "softmax_policy",
    "solve",
    "stationary_distribution",
    "surrogate",
    "value_iteration",
]
