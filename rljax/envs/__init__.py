"""Environments by name."""

from rljax.envs.ode import from_ode
from rljax.envs.registry import make, names

__all__ = ["from_ode", "make", "names"]
