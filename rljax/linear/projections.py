"""The best linear fit in the L1, L2 or sup norm."""

from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, require, unknown

Norm: TypeAlias = Literal["l1", "l2", "sup"]
_INTERIOR_STEPS = 50


def project(features: Any, targets: Any, norm: Norm = "l2") -> jax.Array:
    """The weights θ, [D], that minimise ‖features θ - targets‖, for features [N, D].

    >>> print([round(float(project([[1]] * 3, [0, 1, 8], n)[0]), 3) for n in ("l1", "l2", "sup")])
    [1.0, 3.0, 4.0]
    """
    features, targets = as_numbers("features", features), as_numbers("targets", targets)
    if features.ndim != 2 or targets.shape != features.shape[:1] or not features.size:
        raise ValueError(
            f"features must be [N, D] and targets [N], not {features.shape} and {targets.shape}."
        )
    for name, array in (("features", features), ("targets", targets)):
        require(jnp.isfinite(array), name, array, "must be finite")
    if norm not in ("l1", "l2", "sup"):
        raise ValueError(unknown("norm", norm, ("l1", "l2", "sup")))
    return _project(jnp.asarray(features, float), jnp.asarray(targets, float), norm)


@jax.jit(static_argnames="norm")
@jax.default_matmul_precision("highest")
def _project(features: jax.Array, targets: jax.Array, norm: Norm) -> jax.Array:
    left, singular, right = jnp.linalg.svd(features, full_matrices=False)
    is_kept = singular > singular[0] * jnp.finfo(singular.dtype).eps * len(singular)
    basis = left * is_kept[None]
    coordinates = basis.T @ targets
    if norm != "l2":
        rest = targets - basis @ coordinates
        scale = jnp.maximum(jnp.abs(rest).max(), jnp.finfo(rest.dtype).tiny)
        coordinates += scale * _linear_program(basis, is_kept, rest / scale, norm)
    return right.T @ jnp.where(is_kept, coordinates / jnp.where(is_kept, singular, 1), 0)


def _linear_program(basis: jax.Array, is_kept: jax.Array, targets: jax.Array, norm: Norm) -> Any:
    """Minimise Σ t subject to |basis x - targets| ≤ t, by a primal-dual interior-point method.

    There is one t for the sup norm, and one per row for L1. Slacks and duals are [2, N], for the
    two signs. The best iterate is kept, since rounding spoils the last ones.
    """
    signs = jnp.array([[-1.0], [1.0]])

    def per_bound(x: jax.Array) -> jax.Array:
        return x.sum(0).sum(0, keepdims=True) if norm == "sup" else x.sum(0)

    def size(x: jax.Array) -> jax.Array:
        errors = jnp.abs(basis @ x - targets)
        return errors.max() if norm == "sup" else errors.sum()

    def newton(_: Any, carry: Any) -> Any:
        x, slacks, duals, best = carry
        pull, stiffness = 0.2 * jnp.mean(slacks * duals) / slacks, duals / slacks
        rows, mass = signs[..., None] * basis[None], per_bound(stiffness)
        coupling = per_bound(stiffness[..., None] * rows) / mass[:, None]
        drift = (per_bound(pull) - 1) / mass
        # With t eliminated, each slack moves by drift + reduced · dx.
        reduced = rows - coupling[None]
        hessian = jnp.einsum("sni,sn,snj->ij", reduced, stiffness, reduced) + jnp.diag(~is_kept)
        gradient = jnp.einsum("sni,sn->i", rows, pull - stiffness * drift[None])
        dx = jnp.linalg.solve(hessian, gradient)
        d_slacks = drift[None] + reduced @ dx
        d_duals = pull - duals - stiffness * d_slacks
        step = 0.95 / jnp.maximum(0.95, jnp.maximum(-d_slacks / slacks, -d_duals / duals).max())
        x += step * dx
        best = jnp.where(size(x) < size(best), x, best)
        return x, slacks + step * d_slacks, duals + step * d_duals, best

    x, slacks = jnp.zeros(basis.shape[1]), 2 - signs * targets[None]
    duals = jnp.ones_like(slacks) / per_bound(jnp.ones_like(slacks))[None]
    return jax.lax.fori_loop(0, _INTERIOR_STEPS, newton, (x, slacks, duals, x))[3]
