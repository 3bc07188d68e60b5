"""Values as a function of features: linear, or a small network."""

from rljax.linear import features
from rljax.linear.approximate_dp import (
    approximate_policy_iteration,
    approximate_value_iteration,
    expected_td,
    feature_table,
)
from rljax.linear.lstd import LSTD
from rljax.linear.projections import project
from rljax.linear.semi_gradient import (
    GradientMonteCarlo,
    SemiGradientQLearning,
    SemiGradientSARSA,
    SemiGradientTD,
)

__all__ = [
    "LSTD",
    "GradientMonteCarlo",
    "SemiGradientQLearning",
    "SemiGradientSARSA",
    "SemiGradientTD",
    "approximate_policy_iteration",
    "approximate_value_iteration",
    "expected_td",
    "feature_table",
    "features",
    "project",
]
