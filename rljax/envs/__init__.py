"""Environments by name."""

from rljax.envs.registry import make, names

__all__ = ["make", "names"]
