"""Closing a reduced model of Burgers' equation, u_t + u u_x = u_xx / Re on [0, 1].

After Benosman, Chakrabarty and Borggaard, "Reinforcement learning-based model reduction for partial
differential equations" (2020), and San, Pawar and Rasheed, "Variational multiscale reinforcement
learning for discovering reduced order closure models of nonlinear spatiotemporal transport
systems" (2022). The modes have a mean square of 1.
"""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, POSITIVE
from rljax.core.spaces import Box
from rljax.envs.numerics.steppers import integrate, rk4
from rljax.envs.simulation import Outcome, Simulation, horizon

_SNAPSHOTS, _SNAPSHOT_REYNOLDS = 501, 1000


def exact_solution(x: Any, t: Any, reynolds: Any, sigmoid: Any = jax.nn.sigmoid) -> Any:
    """A ramp that ends in a moving front. Its usual form, with an exponential, overflows."""
    xp = np if isinstance(t, np.ndarray) else jnp
    exponent = reynolds * (x**2 / (4 * t + 4) - 1 / 16) + xp.log1p(t) / 2
    return x / (t + 1) * sigmoid(-exponent)


class Basis(NamedTuple):
    """The modes [points, r], and the model a' = ν diffusion a - advection(a, a) on them.

    Attributes:
        sizes: The root mean square of each coefficient over the snapshots.
    """

    x: Any
    modes: Any
    diffusion: Any
    advection: Any
    sizes: Any


@functools.cache
def basis(modes: int, points: int) -> Basis:
    """The proper orthogonal decomposition of 501 snapshots at Re = 1000, with no mean removed."""
    x, t = np.linspace(0, 1, points), np.linspace(0, 1, _SNAPSHOTS)
    snapshots = exact_solution(x[:, None], t[None], _SNAPSHOT_REYNOLDS, scipy.special.expit)
    vectors, values, _ = np.linalg.svd(snapshots, full_matrices=False)
    shapes = vectors[:, :modes] * np.sqrt(points)
    # An SVD's signs depend on the library, and a saved policy must not.
    shapes *= np.sign(snapshots[:, 0] @ shapes)
    slopes = np.gradient(shapes, x, axis=0)
    diffusion = shapes[1:-1].T @ np.diff(shapes, 2, axis=0) * (points - 1) ** 2 / points
    advection = np.einsum("xk,xi,xj->kij", shapes, shapes, slopes) / points
    return Basis(x, shapes, diffusion, advection, values[:modes] / np.sqrt(snapshots.size))


class State(NamedTuple):
    """The coefficients, the share of the episode that is gone, and the instance."""

    coefficients: jax.Array
    elapsed: jax.Array
    reynolds: jax.Array


class PODClosure(Simulation):
    """Add a viscosity to each mode's Galerkin equation, for `hold` steps of RK4, until t = 1.

    The agent sees the coefficients and the time. The reward is minus the mean square distance from
    the projection of the exact solution. Each episode draws Re within a share `spread` of
    `reynolds`.
    """

    parameters: ClassVar = {
        "reynolds": (1000.0, POSITIVE),
        "spread": (0.0, FRACTION),
        "dt": (0.002, POSITIVE),
    }

    def __init__(self, modes: int = 8, points: int = 1025, hold: int = 10) -> None:
        self.modes, self.hold = as_size("modes", modes), as_size("hold", hold)
        self.points = as_size("points", points, minimum=self.modes + 2)
        if self.modes > _SNAPSHOTS:
            raise ValueError(f"modes is {modes}, but there are only {_SNAPSHOTS} snapshots.")
        super().__init__(Box(0, 0.003, (self.modes,)), time_limit=max(1, 500 // self.hold))

    def start(self, key: jax.Array, params: Any) -> State:
        reynolds = params.reynolds * (1 + params.spread * jax.random.uniform(key, minval=-1))
        return State(self._projected(0.0, reynolds)[1], jnp.zeros(()), reynolds)

    def sense(self, state: State, params: Any) -> jax.Array:
        return jnp.append(state.coefficients / self._basis.sizes, 2 * state.elapsed - 1)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        model, viscosities = self._basis, 1 / state.reynolds + action

        def rate(a: jax.Array, t: Any) -> jax.Array:
            return viscosities * (model.diffusion @ a) - model.advection @ a @ a

        a = integrate(rk4, rate, state.coefficients, 0, params.dt, self.hold)
        exact, projected = self._projected((time + 1) * self.hold * params.dt, state.reynolds)
        elapsed, is_over = horizon(time, params)
        info = {"solution": model.modes @ a, "exact": exact, "projected": model.modes @ projected}
        reward = -jnp.sum((a - projected) ** 2)
        return Outcome(State(a, elapsed, state.reynolds), reward, is_over, info)

    def _projected(self, t: Any, reynolds: Any) -> tuple[jax.Array, jax.Array]:
        u = exact_solution(self._basis.x, jnp.asarray(t, float), reynolds)
        return u, u @ self._basis.modes / self.points

    @property
    def _basis(self) -> Basis:
        return jax.tree.map(lambda x: jnp.asarray(x, float), basis(self.modes, self.points))
