"""Learners whose policies and values are neural networks."""

from rljax.deep.trpo import TRPO

__all__ = ["TRPO"]
