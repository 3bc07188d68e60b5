"""What exact solvers return, and the errors that they raise when they fall short."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import ConvergenceError, is_concrete


class Solution(NamedTuple):
    """The optimal values and a policy, each [..., S], for every member of a batch.

    Attributes:
        error_bound: No value is further than this from the exact one. It includes all rounding,
            that of the inputs to the working precision too.
        iterations: The Bellman sweeps over all actions.
    """

    values: jax.Array
    policy: jax.Array
    error_bound: jax.Array
    converged: jax.Array
    iterations: jax.Array


class QSolution(NamedTuple):
    """A `Solution` with its action values [..., S, A], which are -inf where forbidden."""

    values: jax.Array
    policy: jax.Array
    error_bound: jax.Array
    converged: jax.Array
    iterations: jax.Array
    q_values: jax.Array


def meets(error_bound: jax.Array, tol: Any) -> jax.Array:
    """Whether a bound is good enough. Any finite one is, when no tolerance was asked for."""
    return jnp.isfinite(error_bound) & ((tol == 0) | (error_bound <= tol))


def first_failure(converged: jax.Array) -> tuple[tuple[int, ...], str]:
    """The first member that did not converge, and the words that name it."""
    index = tuple(int(i) for i in np.argwhere(~np.asarray(converged))[0])
    return index, f" for member {list(index)} of the batch" if index else ""


def precision_hint(values: Any) -> str:
    """The mend that is left when the values are float32."""
    is_single = values.dtype == np.float32
    return ', or call jax.config.update("jax_enable_x64", True) first' if is_single else ""


def raise_unless_converged(solution: Any, discount: Any, tol: Any, max_iterations: Any) -> None:
    """Name the cause, if the flag is concrete and false for some member."""
    if not is_concrete(solution.converged) or np.all(solution.converged):
        return
    index, member = first_failure(solution.converged)
    error_bound, iterations, discount = (
        np.broadcast_to(jax.lax.stop_gradient(x), solution.converged.shape)[index]
        for x in (solution.error_bound, solution.iterations, discount)
    )
    values, policy = (
        np.asarray(jax.lax.stop_gradient(x))[index] for x in (solution[0], solution.policy)
    )
    use_x64 = precision_hint(values)
    other_criteria = "Lower the discount, or use dp.average_reward or dp.finite_horizon"
    if np.any(policy < 0):
        cause = (
            f"at discount 1, the episode never ends from state {np.argmin(policy)} and rewards "
            f"keep coming, so they have no total. {other_criteria}"
        )
    elif discount == 1 and np.all(values == np.inf):
        cause = f"at discount 1, a policy that never ends earns without limit. {other_criteria}"
    elif iterations >= max_iterations:
        cause = f"the error bound is {error_bound:.3g} after max_iterations={iterations}. Raise it"
    elif iterations == 0 and not np.isnan(error_bound):
        cause = f"discount {discount!s} leaves no contraction to bound the error. Lower it{use_x64}"
    elif discount == 1 and error_bound == np.inf and np.isfinite(values).all():
        cause = (
            "at discount 1, a policy that is as good as the best never ends, or lasts too long to "
            f"bound the error. Lower the discount{use_x64}"
        )
    elif not np.isfinite(error_bound):
        cause = f"the values overflowed or are NaN. Scale the rewards down{use_x64}"
    else:
        cause = (
            f"{values.dtype} can certify {error_bound:.3g} here, and not tol={tol:.3g}. "
            f"Raise tol or leave it out{use_x64}"
        )
    raise ConvergenceError(
        f"No convergence{member}: {cause}. throw=False returns the flag instead."
    )
