"""Learned weights for the stencils of a WENO scheme, on Burgers' equation.

After Wang et al., "Learning to discretize: solving 1D scalar conservation laws via deep
reinforcement learning" (2019). The grid is periodic, and flux i is that between points i and i + 1.
"""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import POSITIVE
from rljax.core.spaces import Box
from rljax.envs.numerics import burgers
from rljax.envs.numerics.reconstructions import minmod, third_order_values, weno5, weno5_weights
from rljax.envs.numerics.stencils import jumps, neighbours, normalized
from rljax.envs.numerics.steppers import SSP_RK3_STAGES, take_stage
from rljax.envs.pde.rewards import error_removed
from rljax.envs.simulation import Outcome, Simulation

# Added to WENO5's weights, so that a stencil which it rejects can be brought back.
_LEAST_WEIGHT = 0.003


def _from_upwind(u: Any) -> list[jax.Array]:
    """Six values around each interface, mirrored (x → -x, u → -u) if the Roe speed is negative."""
    cells = neighbours(u, 2, 3)
    is_rightward = cells[2] + cells[3] >= 0
    return [jnp.where(is_rightward, x, -y) for x, y in zip(cells, cells[::-1], strict=True)]


def observe(u: Any) -> jax.Array:
    """For each interface [n, 14]: the shapes of u and of its flux, and WENO5's weights."""
    cells = _from_upwind(u)
    values = [burgers.flux(x) for x in cells]
    speed = normalized([cells[2] + cells[3], *jumps(cells)], 1e-2)[0]
    shapes = [*normalized(jumps(values), 1e-2), *normalized(jumps(cells), 1e-2)]
    return jnp.stack([*shapes, speed, *weno5_weights(values)], -1)


def fluxes(action: jax.Array, u: Any) -> jax.Array:
    """The mean of four third-order fluxes, with weights softmax(log ω + action) for WENO5's ω.

    It is consistent and conservative for any action [n, 4], and includes the `entropy_fix`.
    """
    values = [burgers.flux(x) for x in _from_upwind(u)]
    prior: list[Any] = [*weno5_weights(values), 0]
    weights = [(w + _LEAST_WEIGHT) * jnp.exp(action[..., k]) for k, w in enumerate(prior)]
    mean = sum(w * x for w, x in zip(weights, third_order_values(values), strict=True))
    return mean / sum(weights) + entropy_fix(u)


def entropy_fix(u: Any) -> jax.Array:
    """Dissipation where u rises through 0 in a jump. It is of third order on smooth data.

    From -1 to 1 every flux is 1/2, so without it no choice of weights would open the fan.
    """
    a, b, c, d = neighbours(u, 1, 2)
    unresolved = jnp.maximum(c - b - jnp.maximum(minmod(b - a, d - c), 0), 0)
    return -jnp.maximum(jnp.minimum(-b, c), 0) * unresolved / 2


def weno5_roe(u: Any) -> jax.Array:
    """The classical fluxes: WENO5, upwinded by the sign of the Roe speed."""
    return weno5([burgers.flux(x) for x in _from_upwind(u)])


def godunov(u: Any) -> jax.Array:
    """The first-order fluxes."""
    return burgers.godunov(*neighbours(u, 0, 1))


def draw_waves(key: jax.Array) -> jax.Array:
    """(a, b, c, d, e), with |a| ≤ 1.2, |b| ≤ 3 - |a|, |a| + |b| + |d| = 4, and c, e in {4, 6}."""
    draws = jax.random.uniform(key, (5,), minval=-1)
    a = 1.2 * draws[0]
    b = (3 - jnp.abs(a)) * draws[1]
    c, sign, e = jnp.where(draws[2:] < 0, -1, 1)
    return jnp.stack([a, b, 5 + c, sign * (4 - jnp.abs(a) - jnp.abs(b)), 5 + e])


def initial(waves: jax.Array, x: jax.Array) -> jax.Array:
    """a + b sin(cπx) + d cos(eπx)."""
    a, b, c, d, e = waves
    return a + b * jnp.sin(c * jnp.pi * x) + d * jnp.cos(e * jnp.pi * x)


def grid(cells: int) -> jax.Array:
    """The points of [-1, 1)."""
    return 2 * jnp.arange(cells) / cells - 1


class State(NamedTuple):
    """The solution, that at the start of the time step, its local error, and the instance."""

    u: jax.Array
    start: jax.Array
    error: jax.Array
    waves: jax.Array


class BurgersWENO(Simulation):
    """Each interface weights its stencils, from random waves on [-1, 1] until t = 0.4.

    A step is one stage of SSP-RK3, so a policy is exactly a numerical flux. The return is minus
    the squared relative L2 distance from the exact solution. A blow-up ends the episode.
    """

    parameters: ClassVar = {"dt_over_dx": (0.1, POSITIVE)}

    def __init__(self, cells: int = 50) -> None:
        self.cells = as_size("cells", cells, minimum=6)
        super().__init__(Box(-4, 4, (self.cells, 4)), time_limit=6 * self.cells)

    def start(self, key: jax.Array, params: Any) -> State:
        waves = draw_waves(key)
        u = initial(waves, grid(self.cells))
        return State(u, u, jnp.zeros_like(u), waves)

    def sense(self, state: State, params: Any) -> jax.Array:
        return observe(state.u)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        before, after = neighbours(fluxes(action, state.u), 1, 0)
        change = params.dt_over_dx * (before - after)
        start, u, steps = take_stage(SSP_RK3_STAGES, time, state.start, state.u, change)
        t, data = (
            steps * params.dt_over_dx * 2 / self.cells,
            functools.partial(initial, state.waves),
        )
        exact = burgers.exact_solution(data, grid(self.cells), t, 1, samples=128, bisections=4)
        error = (u - exact) ** 2 / jnp.mean(exact**2)
        rewards = error_removed(state.error, error, 2, 3)
        info = {"solution": u, "exact": exact}
        return Outcome(State(u, start, error, state.waves), rewards, jnp.abs(u).max() > 8, info)
