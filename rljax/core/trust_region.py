"""The parts of a natural-gradient step: Fisher products, the step itself, and its line search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax


def fisher_product(distribution: Callable[[Any], Any], params: Any) -> Callable[[Any], Any]:
    """The map v ↦ F v, where F is the Hessian of the mean KL(old ‖ new) at new = old = `params`.

    The KL's gradient vanishes there, so F = Jᵀ H J exactly, with J the network's Jacobian and H the
    KL's Hessian in the distribution's own parameters. The network is linearised only once.

    Args:
        distribution: Maps weights to a batch of distributions.
    """
    old, push_forward = jax.linearize(distribution, params)
    pull_back = jax.linear_transpose(push_forward, params)
    kl_gradient = jax.grad(lambda new: old.kl(new).mean())

    def product(vector: Any) -> Any:
        _, curvature = jax.jvp(kl_gradient, (old,), (push_forward(vector),))
        return pull_back(curvature)[0]

    return product


def natural_step(
    product: Callable[[Any], Any],
    gradient: Any,
    max_kl: Any,
    *,
    cg_iterations: int,
    cg_damping: Any,
) -> Any:
    """sqrt(2δ / xᵀHx) x, where H x = g and H = F + damping. Zero unless the curvature is positive.

    >>> fisher = lambda v: jnp.array([2.0, 8.0]) * v
    >>> step = natural_step(fisher, jnp.array([2.0, 8.0]), 0.05, cg_iterations=2, cg_damping=0)
    >>> [round(x, 6) for x in step.tolist()]
    [0.1, 0.1]
    """

    def damped(vector: Any) -> Any:
        return optax.tree.add_scale(product(vector), cg_damping, vector)

    direction, _ = jax.scipy.sparse.linalg.cg(damped, gradient, tol=1e-6, maxiter=cg_iterations)
    # Conjugate gradient leaves its residual orthogonal to x, so xᵀHx = xᵀg with no new product.
    curvature = optax.tree.vdot(direction, gradient)
    is_usable = jnp.isfinite(curvature) & (curvature > 0)
    scale = jnp.sqrt(2 * max_kl / jnp.where(is_usable, curvature, 1))
    return jax.tree.map(lambda x: jnp.where(is_usable, scale * x, 0), direction)


class LineSearch(NamedTuple):
    """Where a line search ended. A rejected step leaves the weights unchanged, and the rest 0."""

    params: Any
    accepted: jax.Array
    step_fraction: jax.Array
    improvement: jax.Array
    kl: jax.Array


def line_search(
    surrogate_and_kl: Callable[[Any], tuple[jax.Array, jax.Array]],
    params: Any,
    step: Any,
    max_kl: Any,
    *,
    shrink: Any = 0.8,
    attempts: int = 10,
) -> LineSearch:
    """Shrink `step` until the KL is at most `max_kl` and the surrogate has risen."""
    before, _ = surrogate_and_kl(params)
    moves = optax.tree.norm(step) > 0

    def moved(fraction: jax.Array) -> Any:
        return optax.tree.add_scale(params, fraction, step)

    def attempt(carry: Any) -> Any:
        tried = carry[0]
        fraction = jnp.asarray(shrink, float) ** tried
        surrogate, kl = surrogate_and_kl(moved(fraction))
        accepted = moves & jnp.isfinite(surrogate) & (surrogate > before) & (kl <= max_kl)
        return tried + 1, accepted, jnp.stack([fraction, surrogate - before, kl])

    start = (0, jnp.asarray(False), jnp.zeros(3))
    # The search only picks a length, so gradients go through the step and not through the loop.
    _, accepted, found = jax.lax.while_loop(
        lambda carry: ~carry[1] & (carry[0] < attempts),
        lambda carry: jax.lax.stop_gradient(attempt(carry)),
        start,
    )
    fraction, improvement, kl = jnp.where(accepted, found, 0)
    params = optax.tree.where(accepted, moved(fraction), params)
    return LineSearch(params, accepted, fraction, improvement, kl)
