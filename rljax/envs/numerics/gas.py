"""The Euler equations of an ideal gas in one dimension: fluxes, and the exact Riemann solution.

A state is [3, ...]: conserved (ρ, ρu, E), or primitive (ρ, u, p). γ is the ratio of specific heats.
The methods follow Toro, "Riemann solvers and numerical methods for fluid dynamics".
"""

from typing import Any

import jax
import jax.numpy as jnp

_NEWTON_STEPS = 16


def conserved(primitive: Any, gamma: Any) -> jax.Array:
    """(ρ, ρu, E)."""
    density, velocity, pressure = primitive
    energy = pressure / (gamma - 1) + density * velocity**2 / 2
    return jnp.stack([density, density * velocity, energy])


def primitive(conserved: Any, gamma: Any) -> jax.Array:
    """(ρ, u, p)."""
    density, momentum, energy = conserved
    velocity = momentum / density
    return jnp.stack([density, velocity, (gamma - 1) * (energy - momentum * velocity / 2)])


def sound_speed(primitive: Any, gamma: Any) -> jax.Array:
    """sqrt(γ p / ρ)."""
    return jnp.sqrt(gamma * primitive[2] / primitive[0])


def flux(primitive: Any, gamma: Any) -> jax.Array:
    """(ρu, ρu² + p, u (E + p))."""
    _, velocity, pressure = primitive
    _, momentum, energy = conserved(primitive, gamma)
    return jnp.stack([momentum, momentum * velocity + pressure, velocity * (energy + pressure)])


def rusanov(left: Any, right: Any, gamma: Any, dissipation: Any = 1.0) -> jax.Array:
    """The mean flux of two primitive states, less `dissipation` · max(|u| + c) · their jump / 2."""
    speed = jnp.maximum(*(jnp.abs(side[1]) + sound_speed(side, gamma) for side in (left, right)))
    jump = conserved(right, gamma) - conserved(left, gamma)
    return (flux(left, gamma) + flux(right, gamma) - (dissipation * speed)[None] * jump) / 2


def hllc(left: Any, right: Any, gamma: Any) -> jax.Array:
    """The flux of Toro, Spruce and Speares, which keeps contacts, with Davis's wave speeds."""
    sounds = [sound_speed(side, gamma) for side in (left, right)]
    slow = jnp.minimum(left[1] - sounds[0], right[1] - sounds[1])
    fast = jnp.maximum(left[1] + sounds[0], right[1] + sounds[1])
    masses = left[0] * (slow - left[1]), right[0] * (fast - right[1])
    momentum = right[2] - left[2] + masses[0] * left[1] - masses[1] * right[1]
    contact = momentum / (masses[0] - masses[1])

    is_left = contact >= 0
    side = jnp.where(is_left[None], left, right)
    wave, mass = jnp.where(is_left, slow, fast), jnp.where(is_left, *masses)
    state = conserved(side, gamma)
    energy = state[2] / side[0] + (contact - side[1]) * (contact + side[2] / mass)
    star = (mass / (wave - contact))[None] * jnp.stack([jnp.ones_like(energy), contact, energy])
    crossing = jnp.where(is_left, jnp.minimum(slow, 0), jnp.maximum(fast, 0))
    return flux(side, gamma) + crossing[None] * (star - state)


def star_state(left: Any, right: Any, gamma: Any) -> tuple[jax.Array, jax.Array]:
    """The pressure and velocity between the waves of a Riemann problem. NaN if a vacuum forms."""
    power, sides = (gamma - 1) / (2 * gamma), (left, right)

    def velocity_change(pressure: jax.Array, side: Any) -> jax.Array:
        density, _, before = side
        mass_flux = jnp.sqrt(density * ((gamma + 1) * pressure + (gamma - 1) * before) / 2)
        fan = 2 * sound_speed(side, gamma) / (gamma - 1) * ((pressure / before) ** power - 1)
        return jnp.where(pressure > before, (pressure - before) / mass_flux, fan)

    def gap(root: jax.Array) -> jax.Array:
        return (
            sum(velocity_change(root ** (1 / power), side) for side in sides) + right[1] - left[1]
        )

    def newton(_: Any, root: jax.Array) -> jax.Array:
        value, slope = jax.jvp(gap, (root,), (jnp.ones_like(root),))
        return root - value / slope

    # The gap is convex in p^power, and the root for two rarefactions lies at or above its own.
    speeds = [sound_speed(side, gamma) for side in sides]
    root = sum(speeds) - (gamma - 1) * (right[1] - left[1]) / 2
    root /= sum(speed / side[2] ** power for speed, side in zip(speeds, sides, strict=True))
    root = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, jnp.where(root > 0, root, jnp.nan))
    pressure = root ** (1 / power)
    changes = [velocity_change(pressure, side) for side in sides]
    return pressure, (left[1] + right[1] + changes[1] - changes[0]) / 2


def riemann_solution(left: Any, right: Any, speeds: Any, gamma: Any, star: Any = None) -> jax.Array:
    """The exact primitive state [3, n] along the rays x / t = `speeds` [n].

    Args:
        star: The result of `star_state`, to save computing it again.
    """
    star_pressure, contact = star_state(left, right, gamma) if star is None else star
    # Right of the contact, it is the mirror image of a left wave.
    sign = jnp.where(speeds < contact, 1, -1)
    density, velocity, pressure = (
        jnp.where(sign > 0, x, y) for x, y in zip(left, right, strict=True)
    )
    velocity, contact, speeds = sign * velocity, sign * contact, sign * speeds
    sound, ratio = sound_speed((density, velocity, pressure), gamma), star_pressure / pressure

    shock = velocity - sound * jnp.sqrt(((gamma + 1) * ratio + gamma - 1) / (2 * gamma))
    compression = ((gamma + 1) * ratio + gamma - 1) / ((gamma - 1) * ratio + gamma + 1)
    behind = jnp.stack([density * compression, contact, pressure * ratio])
    shocked = jnp.where((speeds < shock)[None], jnp.stack([density, velocity, pressure]), behind)

    in_fan = (2 * sound + (gamma - 1) * velocity + 2 * speeds) / (gamma + 1)
    in_fan = jnp.clip(in_fan, velocity, jnp.maximum(contact, velocity))
    cooling = 1 - (gamma - 1) * (in_fan - velocity) / (2 * sound)
    thinning = cooling ** (2 / (gamma - 1))
    expanded = jnp.stack([density * thinning, in_fan, pressure * thinning * cooling**2])
    state = jnp.where((ratio > 1)[None], shocked, expanded)
    return state.at[1].multiply(sign)
