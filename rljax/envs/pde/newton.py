"""A learned first guess for Newton's method, in the implicit steps of a nonlinear equation.

After Aghili et al., "Accelerating the convergence of Newton's method for nonlinear elliptic PDEs
using Fourier neural operators" (2024), which is supervised. The grid is periodic, on [0, 1].
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE, POSITIVE
from rljax.core.spaces import Box
from rljax.envs.numerics import burgers, implicit
from rljax.envs.numerics.stencils import jumps, local_mean, neighbours, normalized
from rljax.envs.simulation import Outcome, Simulation

_TINY = 1e-12


def _trend(previous: Any, current: Any) -> tuple[list[jax.Array], jax.Array, jax.Array]:
    """The jumps of the last change (at first, of the state), their size, and if it is first."""
    change = jnp.asarray(current) - jnp.asarray(previous)
    is_first = jnp.all(change == 0)
    trend = jumps(neighbours(jnp.where(is_first, current, change), 3, 2))
    square: Any = sum(x**2 for x in trend) / len(trend)
    return trend, jnp.sqrt(square + square.mean() / 10 + _TINY**2), is_first


def observe(previous: Any, current: Any) -> jax.Array:
    """For each cell [n, 13]: stencils of the last change and of the state, freed of their size."""
    trend, size, is_first = _trend(previous, current)
    slopes = jumps(neighbours(current, 2, 2))
    steepness = 10 * (slopes[1] + slopes[2])
    change = (jnp.asarray(current) - jnp.asarray(previous)) * (slopes[1] + slopes[2]) / size
    state = [current - 1, steepness, change, jnp.full_like(size, is_first)]
    return jnp.stack([*(x / size for x in trend), *normalized(slopes, 1e-3), *state], -1)


def guess(action: jax.Array, previous: Any, current: Any) -> jax.Array:
    """Linear extrapolation, corrected by the action [n, 1] in units of the local trend."""
    return 2 * current - previous + action[:, 0] * _trend(previous, current)[1]


def residual(current: jax.Array, params: Any) -> implicit.Residual:
    """Of the implicit Euler step of ρ_t + (ρ²/2)_x = (diffusion · (1 + ρ⁴) ρ_x)_x, upwinded."""
    cells = len(current)

    def flux(left: jax.Array, right: jax.Array) -> jax.Array:
        conductivity = params.diffusion * (1 + ((left + right) / 2) ** 4)
        return burgers.godunov(left, right) - conductivity * (right - left) * cells

    return lambda a, b, c: b - current + params.dt * cells * (flux(b, c) - flux(a, b))


def implicit_step(current: jax.Array, first_guess: jax.Array, params: Any) -> implicit.Root:
    """Newton's method, to `tolerance`, or as near as rounding allows: float32 stops near 1e-5."""
    stiffness = 1 + params.dt * params.diffusion * len(current) ** 2
    tolerance = jnp.maximum(params.tolerance, 64 * stiffness * jnp.finfo(current.dtype).eps)
    return implicit.newton(residual(current, params), first_guess, tolerance)


class State(NamedTuple):
    """The last two solutions, which are equal at the start."""

    previous: jax.Array
    current: jax.Array


class NewtonGuess(Simulation):
    """Each cell corrects the first guess of each of 20 implicit steps.

    The data are 1 + Σ a_k sin(2πkx + φ_k) for k = 1, 2, 3, with |a_k| ≤ `amplitude` / k. The reward
    is minus `solve_cost` times the linear solves, less 0.1 log10 of the first residual, which each
    cell measures around itself. The guess does not change the solution, so this is a contextual
    bandit: use discount 0. A step that does not converge ends the episode.
    """

    parameters: ClassVar = {
        "diffusion": (0.01, NON_NEGATIVE),
        "dt": (0.02, POSITIVE),
        "amplitude": (0.5, FRACTION),
        "tolerance": (1e-10, POSITIVE),
        "solve_cost": (1.0, NON_NEGATIVE),
    }

    def __init__(self, cells: int = 64) -> None:
        self.cells = as_size("cells", cells, minimum=6)
        super().__init__(Box(-4, 4, (self.cells, 1)), time_limit=20)

    def start(self, key: jax.Array, params: Any) -> State:
        sizes, phases = jax.random.uniform(key, (2, 3, 1), minval=-1)
        k, x = jnp.arange(1, 4)[:, None], jnp.arange(self.cells)[None] / self.cells
        u = 1 + params.amplitude * jnp.sum(sizes / k * jnp.sin(jnp.pi * (2 * k * x + phases)), 0)
        return State(u, u)

    def sense(self, state: State, params: Any) -> jax.Array:
        return observe(*state)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        first_guess = guess(action, *state)
        root = implicit_step(state.current, first_guess, params)
        squares = residual(state.current, params)(*neighbours(first_guess, 1, 1)) ** 2
        local = local_mean(squares, 1, 1) + squares.mean() / 10 + _TINY**2
        rewards = -params.solve_cost * root.solves - 0.1 * jnp.log10(local) / 2
        u = jnp.where(root.converged, root.solution, state.current)
        info = {"solution": u, "solves": root.solves, "first_residual": jnp.sqrt(squares.max())}
        return Outcome(State(state.current, u), rewards, ~root.converged, info)
