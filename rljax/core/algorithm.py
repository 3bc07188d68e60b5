"""The algorithm contract."""

from typing import Any, Protocol

import jax

from rljax.core.checks import as_size, is_concrete
from rljax.core.environment import Environment
from rljax.core.struct import as_pytree

Metrics = dict[str, jax.Array]


class Algorithm(Protocol):
    """A frozen dataclass of hyperparameters with three pure methods. There is no base class."""

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps that one call of `step` takes."""

    def init(self, key: jax.Array, env: Any) -> Any:
        """The state before any step: a pytree that holds all that changes."""

    def step(self, state: Any, env: Any) -> tuple[Any, Metrics]:
        """One iteration: the new state, of the same types, and named metrics."""

    def policy(self, state: Any, env: Any) -> Any:
        """What has been learnt, as a policy."""


def as_algorithm(algo: Any) -> Algorithm:
    """Check that `algo` follows the contract, and make it a pytree if it is a plain dataclass."""
    if isinstance(algo, type):
        raise TypeError(f"Pass an instance, {algo.__name__}(), and not the class.")
    missing = [n for n in ("init", "step", "policy", "steps_per_iteration") if not hasattr(algo, n)]
    if missing:
        raise TypeError(f"{algo!r:.80} is not an algorithm: it lacks {', '.join(missing)}.")
    return as_pytree("algorithm", algo)


def check_budget(steps: int) -> None:
    """Refuse a run whose step counter would overflow."""
    if steps >= 2**31 and not jax.config.read("jax_enable_x64"):
        raise ValueError(
            f"{steps:,} steps would overflow 32-bit counters. Take fewer than 2**31, or call "
            'jax.config.update("jax_enable_x64", True) first.'
        )


def unroll(algo: Algorithm, env: Environment, state: Any, iterations: int) -> tuple[Any, Metrics]:
    """Run `algo.step` in a scan, for use under your own `jit`, `vmap` and `grad`.

    Returns:
        The last state, and the metrics of every iteration on a leading axis.
    """
    iterations = as_size("iterations", iterations, minimum=0)
    taken = getattr(state, "steps", 0)
    taken = int(taken) if is_concrete(taken) else 0
    check_budget(taken + iterations * as_algorithm(algo).steps_per_iteration)
    return _unroll(algo, env, state, iterations)


def _scan(algo: Algorithm, env: Environment, state: Any, iterations: int) -> tuple[Any, Metrics]:
    return jax.lax.scan(lambda state, _: algo.step(state, env), state, length=iterations)


_unroll = jax.jit(_scan, static_argnames="iterations")
