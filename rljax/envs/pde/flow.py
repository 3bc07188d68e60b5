"""Damping random disturbances as a flow carries them past an actuator.

After the Burgers case of Viquerat et al., "Beacon, a lightweight deep reinforcement learning
benchmark library for flow control" (2024).
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import POSITIVE, real
from rljax.core.spaces import Box
from rljax.envs.numerics import burgers
from rljax.envs.numerics.reconstructions import van_leer
from rljax.envs.numerics.stencils import jumps, neighbours
from rljax.envs.numerics.steppers import integrate, ssp_rk3
from rljax.envs.simulation import Outcome, Simulation

SPEED, LENGTH, SENSORS = 0.5, 2.0, 5
# The observation's unit of speed.
UNIT = 0.05


class FlowControl(Simulation):
    """u_t + (u²/2)_x = a in the middle cell of [0, 2], with a held for `hold` steps of SSP-RK3.

    The inlet is 0.5 plus uniform noise of up to `disturbance`, drawn for each action. The agent
    sees (u - 0.5) / 0.05 in the five cells before the source. A step costs the integral of
    |u - 0.5| from the source on, over a length `reach`. A short reach leaves out what earlier
    actions caused, which helps a critic.
    """

    parameters: ClassVar = {
        "disturbance": (0.1, real(lambda x: (x >= 0) & (x < SPEED), "must be in [0, 0.5)")),
        "dt": (0.0125, POSITIVE),
        "reach": (1.0, POSITIVE),
    }

    def __init__(self, cells: int = 100, hold: int = 4) -> None:
        self.cells = as_size("cells", cells, minimum=2 * SENSORS)
        self.hold = as_size("hold", hold)
        super().__init__(Box(-1, 1, (1,)), time_limit=200)

    def start(self, key: jax.Array, params: Any) -> jax.Array:
        return jnp.full(self.cells, SPEED, float)

    def sense(self, state: jax.Array, params: Any) -> jax.Array:
        return (state[self.cells // 2 - SENSORS : self.cells // 2] - SPEED) / UNIT

    def advance(self, key: jax.Array, state: Any, action: Any, time: Any, params: Any) -> Outcome:
        inlet = SPEED + params.disturbance * jax.random.uniform(key, (1,), minval=-1)
        dx, beyond = LENGTH / self.cells, jnp.arange(self.cells) - self.cells // 2

        def rate(u: jax.Array, t: Any) -> jax.Array:
            u = jnp.concatenate([inlet, u])
            faces = u + van_leer(*jumps(neighbours(u, 1, 1, "outflow"))) / 2
            return action * (beyond == 0) - jnp.diff(burgers.flux(faces)) / dx

        u = integrate(ssp_rk3, rate, state, 0, params.dt, self.hold)
        widths = (beyond >= 0) * jnp.clip(params.reach - beyond * dx, 0, dx)
        return Outcome(u, -widths @ jnp.abs(u - SPEED), False, {"solution": u})
