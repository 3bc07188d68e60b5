"""Learners that keep one value per state, or per state and action."""

from rljax.tabular import estimators
from rljax.tabular.by_episode import episode_curves
from rljax.tabular.dyna import DynaQ
from rljax.tabular.monte_carlo import MonteCarlo, OffPolicyMonteCarlo
from rljax.tabular.q_learning import DoubleQLearning, QLearning, SoftQLearning
from rljax.tabular.sarsa import SARSA, ExpectedSARSA, NStepSARSA
from rljax.tabular.td import TD, TDLambda

__all__ = [
    "SARSA",
    "TD",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSARSA",
    "MonteCarlo",
    "NStepSARSA",
    "OffPolicyMonteCarlo",
    "QLearning",
    "SoftQLearning",
    "TDLambda",
    "episode_curves",
    "estimators",
]
