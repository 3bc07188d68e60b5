"""A policy as a plain function, for a solver that knows nothing of rljax."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rljax.core.checks import is_concrete
from rljax.core.policies import as_observation


def as_function(
    policy: Any,
    observe: Callable[..., Any] | None = None,
    apply: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """The policy's best action as a compiled function from NumPy arrays to NumPy arrays.

    It computes in float64 if it is given float64, whatever JAX's setting. It also works inside
    `jax.jit` and `jax.grad`. The policy of `PerCell` takes any number of cells.

    Args:
        observe: `(*inputs) -> observation`, in JAX. By default the one input is the observation.
        apply: `(action, *inputs) -> result`, in JAX, such as the fluxes that the action stands for.

    >>> damping = as_function(lambda x: -x / 2, observe=lambda u: u - u.mean())
    >>> damping(np.array([1.0, 3.0]))
    array([ 0.5, -0.5])
    """
    if not hasattr(policy, "act") and not callable(policy):
        mend = "its .policy" if hasattr(policy, "policy") else "a policy or a function"
        raise TypeError(f"This {type(policy).__name__} is not a policy: pass {mend}.")
    if hasattr(policy, "act") and jax.tree.leaves(policy.reset(jax.random.key(0))):
        raise TypeError(
            "A policy with memory is not a function of the observation. Call policy.reset and "
            "policy.act from your solver, and keep the memory between steps."
        )

    @jax.jit
    def compiled(*inputs: Any) -> Any:
        if observe is None and len(inputs) != 1:
            raise TypeError(f"Pass one observation, not {len(inputs)} arguments, or give observe=.")
        seen, key = inputs[0] if observe is None else observe(*inputs), jax.random.key(0)
        if hasattr(policy, "act"):
            action = policy.act(policy.reset(key), key, seen, None, greedy=True)[0]
        else:
            action = policy(seen)
        return action if apply is None else apply(action, *inputs)

    def function(*inputs: Any) -> Any:
        inputs = tuple(map(as_observation, inputs))
        if not is_concrete(inputs, policy):
            return compiled(*inputs)
        is_double = any(getattr(x, "dtype", None) == np.float64 for x in jax.tree.leaves(inputs))
        with jax.enable_x64(is_double or jax.config.read("jax_enable_x64")):
            return jax.tree.map(np.array, compiled(*inputs))

    return function
