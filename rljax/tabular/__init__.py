"""Learners that keep one value per state and action."""

from rljax.tabular.q_learning import QLearning

__all__ = ["QLearning"]
