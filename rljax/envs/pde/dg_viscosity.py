"""Learned artificial viscosity for discontinuous Galerkin, on advection or Burgers' equation.

After Bois, Franck, Navoret and Vigon, "An optimal control deep learning method to design artificial
viscosities for discontinuous Galerkin schemes" (2023). A solution is [degree + 1, cells].
"""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size, unknown
from rljax.core.fields import FRACTION, NON_NEGATIVE, POSITIVE
from rljax.core.spaces import Box
from rljax.envs.numerics import burgers, galerkin
from rljax.envs.numerics.stencils import neighbours, normalized
from rljax.envs.numerics.steppers import integrate, ssp_rk3
from rljax.envs.pde.rewards import error_removed
from rljax.envs.simulation import Outcome, Simulation

_FLUXES: dict[str, Any] = {
    "advection": (lambda u: u, lambda left, right: left),
    "burgers": (burgers.flux, burgers.godunov),
}
# The box's left end, length and height, and the bump's centre, width and height.
_STANDARD = (0.1, 0.25, 1.0, 0.7, 0.06, 1.0)
_SPREAD = (0.08, 0.1, 0.4, 0.08, 0.02, 0.4)
_QUIET = 1e-3


def observe(u: Any) -> jax.Array:
    """For each cell: its normalised modes and two jumps, their sizes in three cells, its mean."""
    u = jnp.asarray(u)
    mean, *modes = jnp.asarray(galerkin.element(len(u) - 1).to_modes, u.dtype) @ u
    inside, outside = galerkin.traces(u)
    parts = [*modes, *neighbours(outside - inside, 1, 0)]
    size, roughness = (
        jnp.log(sum(x**2 for x in some) + _QUIET**2) / 8 + 1 for some in (parts, parts[-3:])
    )
    near = [*neighbours(size, 1, 1), *neighbours(roughness, 1, 1)]
    return jnp.stack([*normalized(parts, _QUIET), *near, mean], -1)


def viscosity(action: jax.Array, u: Any) -> jax.Array:
    """μ / h = g / degree for each cell, where g = action⁴ / 2, because small values matter most."""
    return action[..., 0] ** 4 / 2 / (len(u) - 1)


def action_for(g: float) -> float:
    """The action that gives μ = g h / degree."""
    return (2 * g) ** (1 / 4)


def initial(shape: jax.Array, x: jax.Array) -> jax.Array:
    """A box and a Gaussian bump, with period 1."""
    left, length, box, centre, width, bump = shape
    x = x % 1
    return box * ((x > left) & (x < left + length)) + bump * jnp.exp(-(((x - centre) / width) ** 2))


class State(NamedTuple):
    """The solution, each cell's error, and the instance."""

    u: jax.Array
    error: jax.Array
    shape: jax.Array


class DGViscosity(Simulation):
    """Each cell sets its viscosity in ρ_t + f(ρ)_x = (μ ρ_x)_x, for `hold` steps of SSP-RK3.

    The return is minus the L1 error at t = 1, less `overshoot_cost` times the L1 norm of what
    leaves the range of the data. `randomness` 0 gives one fixed box and bump.
    """

    parameters: ClassVar = {
        "dt": (5e-4, POSITIVE),
        "overshoot_cost": (5.0, NON_NEGATIVE),
        "randomness": (1.0, FRACTION),
    }

    def __init__(
        self, cells: int = 32, degree: int = 3, equation: str = "advection", hold: int = 20
    ) -> None:
        if equation not in _FLUXES:
            raise ValueError(unknown("equation", equation, _FLUXES))
        self.cells, self.degree = as_size("cells", cells, minimum=3), as_size("degree", degree)
        self.equation, self.hold = equation, as_size("hold", hold)
        super().__init__(Box(0, 1, (self.cells, 1)), time_limit=max(1, 2000 // self.hold))

    def start(self, key: jax.Array, params: Any) -> State:
        draws = params.randomness * jax.random.uniform(key, (6,), minval=-1)
        shape = jnp.array(_STANDARD) + jnp.array(_SPREAD) * draws
        return State(initial(shape, self._points), jnp.zeros(self.cells), shape)

    def sense(self, state: State, params: Any) -> jax.Array:
        return observe(state.u)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        width, (flux, numerical_flux) = 1 / self.cells, _FLUXES[self.equation]
        mu = width * viscosity(action, state.u)

        def rate(u: jax.Array, t: Any) -> jax.Array:
            return galerkin.rate(u, flux, numerical_flux, mu, width)

        u = integrate(ssp_rk3, rate, state.u, 0, params.dt, self.hold)
        t, data = (time + 1) * self.hold * params.dt, functools.partial(initial, state.shape)
        if self.equation == "advection":
            exact = data(self._points - t)
        else:
            exact = burgers.exact_solution(data, self._points, t, 1, samples=512, bisections=8)
        excess = jax.nn.relu(jnp.maximum(u - jnp.maximum(state.shape[2], state.shape[5]), -u))
        distance = galerkin.cell_means(jnp.abs(u - exact))
        error = distance + params.overshoot_cost * galerkin.cell_means(excess)
        info = {"solution": u, "exact": exact, "l1": distance.mean(), "overshoot": excess.max()}
        rewards, has_blown_up = error_removed(state.error, error, 2, 2), ~(jnp.abs(u).max() < 100)
        rewards = jnp.where(has_blown_up, -100, rewards)
        state = State(jnp.where(has_blown_up, state.u, u), error, state.shape)
        return Outcome(state, rewards, has_blown_up, info)

    @property
    def _points(self) -> jax.Array:
        return jnp.asarray(galerkin.points(self.degree, self.cells), float)
