"""Checks the arguments that `train`, `sweep` and `evaluate` share."""

from typing import Any

from rljax.core.env import Env
from rljax.core.environment import Environment
from rljax.core.struct import batched_numbers
from rljax.envs import make


def as_environment(env: Any) -> Environment:
    """Accept an `Env`, an `MDP`, a name, or the pair that `gymnax.make` returns."""
    if isinstance(env, str):
        return make(env)
    if isinstance(env, tuple) and len(env) == 2:
        return Env(*env)
    if hasattr(env, "step_env"):
        return Env(env)
    if not all(hasattr(env, name) for name in ("reset", "step", "noise", "discount")):
        raise TypeError(
            f"env must be an rljax.Env, an rljax.MDP or a name, not {type(env).__name__}. "
            "See rljax.make, Env.from_functions, Env.from_gymnasium and MDP.from_gymnasium."
        )
    return env


def refuse_batches(algo: Any, env: Environment) -> None:
    """A run has one value of each number: arrays of them belong in a sweep's grid."""
    for name in [*batched_numbers(algo), *(f"env.{name}" for name in batched_numbers(env))]:
        raise ValueError(
            f"{name} holds several values, and a run takes one. "
            f'Use rljax.sweep(algo, env, {{"{name}": [...]}}).'
        )
