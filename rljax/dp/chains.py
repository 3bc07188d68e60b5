"""Linear algebra on the chain of one policy, and the gradients of fixed points that it gives."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.backend import stored
from rljax.dp.methods import MAX_ITERATIONS
from rljax.dp.model import Model

Linear = Callable[[jax.Array], jax.Array]

# A sparse chain up to this size is factorised, which slow mixing cannot hold up.
_DIRECT_STATES = 600


def is_direct(chain: Model) -> bool:
    """Whether to work with the full matrix."""
    return chain.successors is None or chain.rewards.shape[1] <= _DIRECT_STATES


def matrix(chain: Model) -> jax.Array:
    """The transitions that go on, [S, S]."""
    if chain.successors is None:
        return chain.weights[:, 0]
    size = chain.rewards.shape[1]
    empty = jnp.zeros((size, size), chain.weights.dtype)
    return empty.at[jnp.arange(size)[None], chain.successors[:, 0]].add(chain.weights[:, 0])


def push(chain: Model, law: jax.Array) -> jax.Array:
    """Pᵀ x: where the mass `law` is one step later."""
    return jax.linear_transpose(lambda x: chain.expect(x)[0], law)(law)[0]


def resolve(chain: Model, right: jax.Array, *, transposed: bool = False) -> jax.Array:
    """(I - γ P)⁻¹ b, or the same with Pᵀ. Differentiable in the chain and in b."""
    fixed = jax.lax.stop_gradient(chain)

    def step(chain: Model, flipped: bool, x: jax.Array) -> jax.Array:
        return chain.discount * (push(chain, x) if flipped else chain.expect(x)[0])

    def solve(flipped: bool, _: Linear, b: jax.Array) -> jax.Array:
        if not is_direct(fixed):
            return _series(functools.partial(step, fixed, flipped), b, fixed.discount)
        system = jnp.eye(len(b), dtype=b.dtype) - fixed.discount * matrix(fixed)
        return jnp.linalg.solve(system.T if flipped else system, b)

    return jax.lax.custom_linear_solve(
        lambda x: x - step(chain, transposed, x),
        right,
        functools.partial(solve, transposed),
        functools.partial(solve, not transposed),
    )


def _series(step: Linear, first: jax.Array, discount: jax.Array) -> jax.Array:
    """Σ stepᵏ(first), or NaN. Once the chain has mixed, the rest is a geometric series."""
    eps = jnp.finfo(first.dtype).eps
    negligible = eps * abs(first).max()

    def add(carry: Any) -> Any:
        total, last, count, _ = carry
        term = step(last)
        size = abs(term).max()
        mixed = (discount < 1) & (abs(term - discount * last).max() <= 4 * eps * size)
        total += term / jnp.where(mixed, 1 - discount, 1)
        return total, term, count + 1, mixed | ~(size > negligible)

    total, *_, done = jax.lax.while_loop(
        lambda carry: ~carry[3] & (carry[2] < MAX_ITERATIONS), add, (first, first, 0, False)
    )
    return jnp.where(done, total, jnp.nan)


def limiting_matrix(transitions: jax.Array) -> jax.Array:
    """P*, the Cesàro limit of the powers of a stochastic matrix, by squaring (I + P) / 2.

    Staying put half of the time removes every period, and changes no limit.
    """
    eps = jnp.finfo(transitions.dtype).eps

    def square(carry: Any) -> Any:
        last, count, _ = carry
        power = jnp.dot(last, last, precision="highest")
        power /= power.sum(-1, keepdims=True)
        # Entry by entry, so that a slow leak, whose tiny entries double, is not taken for a limit.
        moving = abs(power - last) > jnp.sqrt(eps) / 8 * power + jnp.finfo(last.dtype).tiny / eps
        return power, count + 1, moving.any()

    lazy = (jnp.eye(len(transitions), dtype=transitions.dtype) + transitions) / 2
    return jax.lax.while_loop(lambda c: c[2] & (c[1] < 100), square, (lazy, 0, True))[0]


def settle(
    step: Linear, start: jax.Array, *, enough: Any = 0, max_sweeps: Any = MAX_ITERATIONS
) -> jax.Array:
    """The Cesàro limit of stepᵏ(start) with no matrix, or NaN if it is not reached.

    Args:
        enough: A change in one step that is small enough to stop at, beside rounding.
    """
    floor = enough + 4 * jnp.finfo(start.dtype).eps * abs(start).max()

    def move(carry: Any) -> Any:
        last, count, _ = carry
        x = last
        for _ in range(4):
            x = stored(lambda x=x: (x + 3 * step(x)) / 4)  # type: ignore[misc]
        rounding = 16 * jnp.finfo(x.dtype).eps * abs(x).max()
        return x, count + 4, abs(x - last).max() > jnp.maximum(floor, rounding)

    limit, _, moving = jax.lax.while_loop(
        lambda carry: carry[2] & (carry[1] < max_sweeps), move, (start, 0, True)
    )
    return jnp.where(moving, jnp.nan, limit)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def implicit(
    operator: Callable[[Any, jax.Array], jax.Array],
    chain_at: Callable[[Any, jax.Array], Model],
    inputs: Any,
    values: jax.Array,
) -> jax.Array:
    """`values`, which solve V = operator(inputs, V), with the derivative (I - γ P)⁻¹ ∂operator.

    Args:
        chain_at: Gives the chain whose γ P is the operator's derivative in V.
    """
    return values


@implicit.defjvp
def _implicit_jvp(operator: Any, chain_at: Any, primals: Any, tangents: Any) -> Any:
    inputs, values = primals[0], implicit(operator, chain_at, *primals)
    _, moved = jax.jvp(lambda inputs: operator(inputs, values), (inputs,), (tangents[0],))
    return values, resolve(chain_at(inputs, values), moved)


def as_values_of(chain: Model, values: jax.Array) -> jax.Array:
    """A chain's known values, made differentiable in the chain."""
    return implicit(lambda chain, x: chain.backup(x)[0], lambda chain, _: chain, chain, values)
