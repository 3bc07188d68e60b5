"""Forced viscous Burgers on a period of 2π, in Fourier space.

A field is its modes û_k for k = 0, ..., n/2, with u = Σ û_k exp(ikx) over both signs of k. The
last mode stays 0.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Flow(NamedTuple):
    """The modes, and their explicit rate at the last step, which Adams-Bashforth remembers."""

    modes: jax.Array
    last_rate: jax.Array


def at_rest(points: int) -> Flow:
    """u = 0."""
    zeros = jnp.zeros(points // 2 + 1, complex)
    return Flow(zeros, zeros)


def to_grid(modes: jax.Array, points: int | None = None) -> jax.Array:
    """The values at `points` equally spaced points, by default as many as the modes stand for."""
    return jnp.fft.irfft(modes, points, norm="forward")


def to_modes(values: jax.Array, count: int | None = None) -> jax.Array:
    """The first `count` modes, by default all."""
    return jnp.fft.rfft(values, norm="forward")[:count]


def derivative(modes: jax.Array) -> jax.Array:
    """The modes of ∂u/∂x."""
    k = jnp.arange(len(modes), dtype=float)
    return 1j * jnp.where(k < len(modes) - 1, k, 0) * modes


def advection(modes: jax.Array) -> jax.Array:
    """The modes of -(u²/2)_x, free of aliasing by the 3/2 rule."""
    return -derivative(to_modes(to_grid(modes, 3 * (len(modes) - 1)) ** 2 / 2, len(modes)))


def step(flow: Flow, source: jax.Array, viscosity: Any, dt: Any, is_first: Any = False) -> Flow:
    """One step of u_t + (u²/2)_x = ν u_xx + source, of order 2.

    Viscosity is exact, through an integrating factor, and the rest is Adams-Bashforth's. The first
    step, which has no past, is Euler's.
    """
    decay = jnp.exp(-viscosity * dt * jnp.arange(len(source), dtype=float) ** 2)
    rate = advection(flow.modes) + source
    mean_rate = jnp.where(is_first, rate, 1.5 * rate - 0.5 * decay * flow.last_rate)
    return Flow(decay * (flow.modes + dt * mean_rate), rate)


def dynamic_smagorinsky(modes: jax.Array) -> jax.Array:
    """The C of the flux (C dx)² |u_x| u_x that best fits Germano's identity, after Lilly (1992).

    The test filter keeps half the modes, the fit is over the whole period, and C² is kept above 0.
    """
    points = 2 * (len(modes) - 1)
    kept = jnp.arange(len(modes)) < points // 4

    def coarse(values: jax.Array) -> jax.Array:
        return to_grid(kept * to_modes(values, len(modes)), 2 * points)

    u, slope = to_grid(modes, 2 * points), to_grid(derivative(modes), 2 * points)
    resolved_stress = (coarse(u**2) - coarse(coarse(u) ** 2)) / 2
    model = coarse(jnp.abs(slope) * slope - 4 * jnp.abs(coarse(slope)) * coarse(slope))
    fit = jnp.mean(resolved_stress * model) / (jnp.mean(model**2) + 1e-30)
    return jnp.sqrt(jnp.maximum(fit, 0)) * points / (2 * jnp.pi)
