"""What exact solvers return, and the errors that they raise when they fall short."""

from typing import Any, NamedTuple

import jax
import numpy as np

from rljax.core.checks import ConvergenceError, is_concrete
from rljax.core.mdp import MDP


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


def raise_unless_converged(solution: Solution, mdp: MDP, tol: Any, max_iterations: Any) -> None:
    """Name the cause, if the flag is concrete and false for some member."""
    if not is_concrete(solution.converged) or np.all(solution.converged):
        return
    index = tuple(int(i) for i in np.argwhere(~np.asarray(solution.converged))[0])
    error_bound, iterations, discount = (
        np.broadcast_to(jax.lax.stop_gradient(x), solution.converged.shape)[index]
        for x in (solution.error_bound, solution.iterations, mdp.discount)
    )
    is_single = solution.values.dtype == np.float32
    use_x64 = ', or call jax.config.update("jax_enable_x64", True) first' if is_single else ""
    if iterations >= max_iterations:
        cause = f"the error bound is {error_bound:.3g} after max_iterations={iterations}. Raise it"
    elif iterations == 0 and not np.isnan(error_bound):
        cause = f"discount {discount!s} leaves no contraction to bound the error. Lower it{use_x64}"
    elif not np.isfinite(error_bound):
        cause = f"the values overflowed or are NaN. Scale the rewards down{use_x64}"
    else:
        cause = (
            f"{solution.values.dtype} can certify {error_bound:.3g} here, and not tol={tol:.3g}. "
            f"Raise tol or leave it out{use_x64}"
        )
    member = f" for member {list(index)} of the batch" if index else ""
    raise ConvergenceError(
        f"No convergence{member}: {cause}. throw=False returns the flag instead."
    )
