"""A learned finite-volume flux for the Euler equations of gas dynamics.

A solution is the conserved variables [3, cells]. Its ends are outflows, and it has cells + 1
interfaces.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_size
from rljax.core.fields import POSITIVE, real
from rljax.core.spaces import Box
from rljax.envs.numerics import gas
from rljax.envs.numerics.reconstructions import minmod, monotonized_central
from rljax.envs.numerics.stencils import around_interfaces, jumps, normalized, with_ghosts
from rljax.envs.numerics.steppers import HEUN_STAGES, take_stage
from rljax.envs.pde.rewards import error_removed
from rljax.envs.simulation import Outcome, Simulation

SOD = ((1.0, 0.0, 1.0), (0.125, 0.0, 0.1))
_LOW, _HIGH = (0.2, 0.0, 0.0), (1.5, 2.0, 2.0)
_QUIET = 1e-3


def stencils(q: Any, gamma: Any = 1.4) -> list[jax.Array]:
    """The primitive states of the four cells around each interface."""
    return around_interfaces(gas.primitive(jnp.asarray(q), gamma), 2, "outflow")


def observe(q: Any, gamma: Any = 1.4) -> jax.Array:
    """For each interface [cells + 1, 11]: nine normalised jumps, their size, the Mach number."""
    cells = stencils(q, gamma)
    mean = (cells[1] + cells[2]) / 2
    sound = gas.sound_speed(mean, gamma)
    units = jnp.stack([mean[0], sound, gamma * mean[2]])
    parts = [x for jump in jumps(cells) for x in jump / units]
    size = jnp.log(sum(x**2 for x in parts) + _QUIET**2) / 8 + 1
    return jnp.stack([*normalized(parts, _QUIET), size, mean[1] / sound], -1)


def fluxes(action: jax.Array, q: Any, gamma: Any = 1.4) -> jax.Array:
    """Rusanov's fluxes [3, cells + 1], which are consistent and conservative for any action.

    Its first number scales the dissipation. Two more, if there are, scale the minmod slopes of
    the cells on the left and on the right.
    """
    a, left, right, d = stencils(q, gamma)
    if action.shape[-1] > 1:
        jump = right - left
        left = left + action[None, :, 1] * minmod(left - a, jump) / 2
        right = right - action[None, :, 2] * minmod(jump, d - right) / 2
    return gas.rusanov(left, right, gamma, action[:, 0])


def classical_action(q: Any, gamma: Any = 1.4) -> jax.Array:
    """Labels to learn from: least-squares fits to HLLC's flux and to the MC limiter's slopes."""
    a, left, right, d = stencils(q, gamma)

    def fit(basis: jax.Array, target: jax.Array) -> jax.Array:
        ridge = 1e-4 * _QUIET**2
        return ((basis * target).sum(0) + ridge) / ((basis**2).sum(0) + ridge)

    central, upwind = (gas.rusanov(left, right, gamma, scale) for scale in (0.0, 1.0))
    action = [fit(upwind - central, gas.hllc(left, right, gamma) - central)]
    for side in (left - a, d - right):
        action.append(fit(minmod(side, right - left), monotonized_central(side, right - left)))
    return jnp.clip(jnp.stack(action, -1), jnp.array([_LOW]), jnp.array([_HIGH]))


def cell_averages(
    sides: Any, t: Any, cells: int, gamma: Any = 1.4, samples: int = 100, star: Any = None
) -> jax.Array:
    """The exact solution on [0, 1] of the Riemann problem at 0.5 between two primitive states."""
    (left, right), x = jnp.asarray(sides), (jnp.arange(cells * samples) + 0.5) / (cells * samples)
    state = gas.riemann_solution(left, right, (x - 0.5) / jnp.maximum(t, 1e-12), gamma, star)
    return gas.conserved(state, gamma).reshape(3, cells, samples).mean(-1)


def draw_sides(key: jax.Array) -> jax.Array:
    """Two primitive states: ρ from 0.1 to 1.2, u from -0.5 to 0.5, and p / ρ from 0.5 to 1.5."""
    draws = jax.random.uniform(key, (3, 2))
    density = 0.1 * 12 ** draws[0]
    return jnp.stack([density, draws[1] - 0.5, density * (0.5 + draws[2])], -1)


class State(NamedTuple):
    """The solution, that at the start of the time step, its local error, and the instance."""

    q: jax.Array
    start: jax.Array
    error: jax.Array
    sides: jax.Array
    star: Any


class EulerFlux(Simulation):
    """Each interface tunes its flux, on a random Riemann problem until t = 0.2.

    A step is one stage of Heun's method, so a policy is exactly a numerical flux. The return is
    minus the L1 error of the conserved variables, over the larger density. A density or a
    pressure that is not positive ends the episode, at a cost of 1.

    Args:
        slopes: Whether the action also scales slopes. Without them the scheme is of first order.
    """

    parameters: ClassVar = {
        "gamma": (1.4, real(lambda x: (x > 1) & (x <= 3), "must be above 1 and at most 3")),
        "dt_over_dx": (0.2, POSITIVE),
    }

    def __init__(self, cells: int = 100, slopes: bool = True) -> None:
        self.cells, size = as_size("cells", cells, minimum=4), 3 if slopes else 1
        actions = Box(np.array(_LOW[:size]), np.array(_HIGH[:size]), (self.cells + 1, size))
        super().__init__(actions, time_limit=2 * self.cells)

    def start(self, key: jax.Array, params: Any) -> State:
        sides = draw_sides(key)
        left, right = (gas.conserved(side, params.gamma)[:, None] for side in sides)
        q = right + (left - right) * jnp.clip(self.cells / 2 - jnp.arange(self.cells), 0, 1)[None]
        star = gas.star_state(sides[0], sides[1], params.gamma)
        return State(q, q, jnp.zeros(self.cells + 1), sides, star)

    def sense(self, state: State, params: Any) -> jax.Array:
        return observe(state.q, params.gamma)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        change = -params.dt_over_dx * jnp.diff(fluxes(action, state.q, params.gamma))
        start, q, steps = take_stage(HEUN_STAGES, time, state.start, state.q, change)
        is_unphysical = ~jnp.all((q[0] > 0) & (2 * q[0] * q[2] > q[1] ** 2))
        q = jnp.where(is_unphysical, state.q, q)

        t = steps * params.dt_over_dx / self.cells
        exact = cell_averages(state.sides, t, self.cells, params.gamma, 4, state.star)
        density = state.sides[:, 0].max()
        distance = jnp.abs(q - exact)
        error = (distance[0] + distance[1] + (params.gamma - 1) * distance[2]) / (3 * density)
        error = with_ghosts(error, 1, 1, "outflow")
        error = (error[1:] + error[:-1]) / 2
        rewards = error_removed(state.error, error, 2, 2) - is_unphysical
        state = State(q, start, error, state.sides, state.star)
        return Outcome(state, rewards, is_unphysical, {"solution": q, "exact": exact})
