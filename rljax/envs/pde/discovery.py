"""Finding the coefficients of an equation from snapshots of its solutions.

After Bassenne and Lozano-Durán, "Computational model discovery with reinforcement learning" (2019).
The candidates are u_t = -c₁ (u²/2)_x + c₂ u_xx - c₃ u_x - c₄ u, periodic on 2π.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_size
from rljax.core.fields import NON_NEGATIVE, POSITIVE, real
from rljax.core.spaces import Box
from rljax.envs.numerics.stencils import neighbours
from rljax.envs.numerics.steppers import integrate, rk4
from rljax.envs.simulation import Outcome, Simulation

TERMS = ("convection", "diffusion", "drift", "decay")
_ANY = real(jnp.isfinite, "must be finite")
# Bounds on the mismatch, so that neither the truth nor a blow-up has an infinite reward.
_LEAST, _MOST = 1e-10, 1e4


class EquationDiscovery(Simulation):
    """Propose the four coefficients, and earn minus log10 of the mean square mismatch.

    The mismatch is over 10 snapshots, `hold` steps of RK4 apart, from sin x + 1/2 and from
    (sin x + cos 2x) / 2, with central differences. The parameters named in `TERMS` are the truth.
    An episode is one proposal, so steps count solves.
    """

    parameters: ClassVar = {
        "convection": (1.0, _ANY),
        "diffusion": (0.1, NON_NEGATIVE),
        "drift": (0.0, _ANY),
        "decay": (0.0, _ANY),
        "dt": (0.005, POSITIVE),
    }

    def __init__(self, cells: int = 64, hold: int = 20) -> None:
        self.cells, self.hold = as_size("cells", cells, minimum=5), as_size("hold", hold)
        super().__init__(Box(np.array([0, 0.02, -1, -1]), np.array([2, 0.3, 1, 1])), time_limit=1)

    def snapshots(self, coefficients: Any, params: Any) -> jax.Array:
        """Both solutions, as [10, 2, cells]."""
        convection, diffusion, drift, decay = coefficients
        dx = 2 * jnp.pi / self.cells

        def rate(u: jax.Array, t: Any) -> jax.Array:
            left, _, right = neighbours(u, 1, 1)
            transport = (convection * (left + right) / 2 + drift) * (right - left) / (2 * dx)
            return diffusion * (left - 2 * u + right) / dx**2 - transport - decay * u

        def following(u: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            u = integrate(rk4, rate, u, 0, params.dt, self.hold)
            return u, u

        x = dx * jnp.arange(self.cells)
        data = jnp.stack([jnp.sin(x) + 0.5, (jnp.sin(x) + jnp.cos(2 * x)) / 2])
        return jax.lax.scan(following, data, length=10)[1]

    def start(self, key: jax.Array, params: Any) -> jax.Array:
        return self.snapshots([params[name] for name in TERMS], params)

    def sense(self, state: jax.Array, params: Any) -> jax.Array:
        return jnp.ones(1)

    def advance(self, key: jax.Array, state: Any, action: Any, time: Any, params: Any) -> Outcome:
        solution = self.snapshots(action, params)
        mismatch = jnp.mean((solution - state) ** 2)
        mismatch = jnp.where(mismatch < _MOST, mismatch, _MOST) + _LEAST
        return Outcome(state, -jnp.log10(mismatch), True, {"solution": solution, "exact": state})
