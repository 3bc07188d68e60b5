"""Containing a stochastic SIR epidemic, as a Markov chain and as a diffusion.

A control u in [0, 0.7] cuts contacts by that share. The chain is that of `rljax.problems.epidemic`,
sampled without its table, so that exact solvers can judge what is learned here.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE
from rljax.core.spaces import Box, Discrete
from rljax.envs.simulation import Outcome, Simulation, horizon

CONTROLS = (0.0, 0.35, 0.7)


class State(NamedTuple):
    """The numbers of people, and the share of the episode that is gone."""

    susceptible: jax.Array
    infected: jax.Array
    elapsed: jax.Array


class _Outbreak(Simulation):
    parameters: ClassVar = {
        "contact_rate": (1.25, NON_NEGATIVE),
        "recovery_rate": (0.5, NON_NEGATIVE),
        "control_cost": (0.2, NON_NEGATIVE),
        "capacity": (0.1, FRACTION),
        "overload_cost": (10.0, NON_NEGATIVE),
    }

    def __init__(self, actions: Box | Discrete, population: int, infected: int) -> None:
        self.population = as_size("population", population)
        self.infected = as_size("infected", infected, minimum=0)
        if self.infected > self.population:
            raise ValueError(
                f"infected is {infected}, but must not exceed the population, {population}."
            )
        super().__init__(actions, time_limit=30)

    def start(self, key: jax.Array, params: Any) -> State:
        return State(*jnp.array([self.population - self.infected, self.infected, 0], float))

    def sense(self, state: State, params: Any) -> jax.Array:
        """Each is of order 1. The last tells a few cases from none."""
        susceptible, infected = (x / self.population for x in state[:2])
        few = jnp.exp(-state.infected)
        return jnp.stack([4 * susceptible - 3, 10 * infected, 2 * state.elapsed - 1, 2 * few])

    def _outcome(self, people: Any, cut: Any, time: Any, params: Any) -> Outcome:
        share = people[1] / self.population
        overload = params.overload_cost * jax.nn.relu(share - params.capacity)
        elapsed, is_over = horizon(time, params)
        reward = -(params.control_cost * cut + share + overload)
        info = {"solution": jnp.stack(people), "control": cut}
        return Outcome(State(people[0], people[1], elapsed), reward, is_over, info)


class Epidemic(_Outbreak):
    """Binomial cases and recoveries, over 30 steps, with the three `CONTROLS`.

    With x the next share infected, a step costs `control_cost` u + x + `overload_cost`
    max(x - `capacity`, 0). Counts have no gradients: for those, use `EpidemicDiffusion`.
    """

    _supports_transition_gradients = _transition_gradients_enabled = False

    def __init__(self, population: int = 100, infected: int = 5) -> None:
        super().__init__(Discrete(len(CONTROLS)), population, infected)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        (susceptible, infected, _), cut = state, jnp.array(CONTROLS)[action]
        force = params.contact_rate * (1 - cut) * infected / self.population
        # One draw for each person: the susceptible stand first in line, and the infected last.
        draws, place = jax.random.uniform(key, (self.population,)), jnp.arange(self.population)
        cases = jnp.sum((place < susceptible) & (draws < -jnp.expm1(-force)))
        recoveries = jnp.sum((place[::-1] < infected) & (draws < -jnp.expm1(-params.recovery_rate)))
        people = (susceptible - cases, infected + cases - recoveries)
        return self._outcome(people, cut, time, params)


class EpidemicDiffusion(_Outbreak):
    """dS = -f dt - √f dW₁ and dI = -dS - g dt - √g dW₂, with any control in [0, 0.7].

    Here f = `contact_rate` (1 - u) S I / N and g = `recovery_rate` I. A unit of time is `substeps`
    Euler-Maruyama steps, and costs as in `Epidemic`. Below half a case, the outbreak is over.
    """

    def __init__(self, population: int = 100, infected: int = 5, substeps: int = 4) -> None:
        self.substeps = as_size("substeps", substeps)
        super().__init__(Box(0, CONTROLS[-1], (1,)), population, infected)

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        def substep(people: Any, normals: jax.Array) -> Any:
            susceptible, infected = people
            contacts = params.contact_rate * (1 - action[0]) * susceptible / self.population
            means = jnp.stack([contacts, params.recovery_rate]) * infected / self.substeps
            spreads = jnp.where(means > 0, jnp.sqrt(jnp.where(means > 0, means, 1)), 0)
            cases, recoveries = means + spreads * normals
            cases = jnp.minimum(cases, susceptible)
            infected += cases - recoveries
            return (susceptible - cases, jnp.where(infected < 0.5, 0, infected)), None

        people, _ = jax.lax.scan(substep, state[:2], jax.random.normal(key, (self.substeps, 2)))
        return self._outcome(people, action[0], time, params)
