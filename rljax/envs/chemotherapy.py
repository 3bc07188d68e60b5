"""Dosing a tumour, in the model of de Pillis and Radunskaya.

After Tordesillas and Arbelaiz, "Personalized cancer chemotherapy schedule: a numerical comparison
of performance and robustness in model-based and model-free scheduling methodologies" (2019). A
patient's state is (N, T, I, C): normal, tumour and immune cells, and the drug.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE
from rljax.core.spaces import Box, Discrete
from rljax.envs.numerics.steppers import integrate, rk4
from rljax.envs.simulation import Outcome, Simulation, horizon

START = (1.0, 0.25, 0.1, 0.0)
HEALTHY = 0.7


def next_day(x: jax.Array, dose: Any, growth: Any) -> jax.Array:
    """Two steps of RK4."""

    def rate(x: jax.Array, t: Any) -> jax.Array:
        normal, tumour, immune, drug = x
        kill, response = -jnp.expm1(-drug), 0.01 * tumour / (0.3 + tumour)
        return jnp.stack(
            [
                normal * (1 - normal - tumour - 0.1 * kill),
                tumour * (growth * (1 - tumour) - 0.5 * immune - normal - 0.3 * kill),
                0.33 + immune * (response - tumour - 0.2 - 0.2 * kill),
                dose - drug,
            ]
        )

    return integrate(rk4, rate, x, 0, 0.5, 2)


def daily_cost(x: jax.Array, dose: Any, params: Any, ramp: Any = jax.nn.relu) -> jax.Array:
    """T + `dose_cost` u + `harm_cost` max(0.7 - N, 0). A planner may smooth the `ramp`."""
    return x[1] + params.dose_cost * dose + params.harm_cost * ramp(HEALTHY - x[0])


class State(NamedTuple):
    """The patient, the share of the treatment that is gone, and the tumour's growth rate."""

    x: jax.Array
    elapsed: jax.Array
    growth: jax.Array


class Chemotherapy(Simulation):
    """Choose a dose in [0, 1] on each of 60 days, and pay `daily_cost` at the day's end.

    The agent sees the state and the time, but not the patient's growth rate, which each episode
    draws within a share `spread` of `growth`.

    Args:
        levels: If given, the actions are that many evenly spaced doses.
    """

    parameters: ClassVar = {
        "growth": (1.5, NON_NEGATIVE),
        "spread": (0.0, FRACTION),
        "dose_cost": (0.05, NON_NEGATIVE),
        "harm_cost": (10.0, NON_NEGATIVE),
    }

    def __init__(self, levels: int | None = None) -> None:
        self.levels = None if levels is None else as_size("levels", levels, minimum=2)
        actions = Box(0, 1, (1,)) if self.levels is None else Discrete(self.levels)
        super().__init__(actions, time_limit=60)

    def start(self, key: jax.Array, params: Any) -> State:
        growth = params.growth * (1 + params.spread * jax.random.uniform(key, minval=-1))
        return State(jnp.array(START), jnp.zeros(()), growth)

    def sense(self, state: State, params: Any) -> jax.Array:
        return jnp.append(state.x, state.elapsed)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        dose = action[0] if self.levels is None else jnp.asarray(action, float) / (self.levels - 1)
        x = next_day(state.x, dose, state.growth)
        elapsed, is_over = horizon(time, params)
        reward, info = -daily_cost(x, dose, params), {"solution": x, "dose": dose}
        return Outcome(State(x, elapsed, state.growth), reward, is_over, info)
