"""A learned closure for the large-eddy simulation of forced Burgers turbulence.

After Novati, de Laroussilhe and Koumoutsakos, "Automating turbulence modelling by multi-agent
reinforcement learning" (2021), in one dimension.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE, POSITIVE
from rljax.core.spaces import Box
from rljax.core.struct import struct
from rljax.envs.numerics import spectral
from rljax.envs.numerics.stencils import neighbours
from rljax.envs.simulation import Outcome, Simulation

_FORCED = 3
_BANDS = 4
_LEAST_ENERGY = 1e-6


def observe(u: Any) -> jax.Array:
    """For each point [n, 10]: u_x and u_xx at it and its neighbours, and the log spectrum.

    Derivatives are in units of the grid and of u's size. The spectrum is that of four equal bands
    of wavenumbers, so that any grid gives as many numbers.
    """
    modes = spectral.to_modes(jnp.asarray(u))
    dx, energies = 2 * jnp.pi / len(u), energy(modes)
    bands = [part.sum() + _LEAST_ENERGY for part in jnp.array_split(energies, _BANDS)]
    slope = spectral.derivative(modes) * dx * jax.lax.rsqrt(2 * sum(bands))
    local = map(spectral.to_grid, (slope, spectral.derivative(slope) * dx))
    columns = [x for field in local for x in neighbours(field, 1, 1)]
    return jnp.stack([*columns, *(jnp.full(len(u), jnp.log(x) / 3 + 2) for x in bands)], -1)


def stress(action: jax.Array, u: Any) -> jax.Array:
    """(C dx)² |u_x| u_x, for C = action [n, 1]. Its derivative is added to u_t."""
    return _smagorinsky(action, spectral.to_modes(jnp.asarray(u)))


def _smagorinsky(action: jax.Array, modes: jax.Array) -> jax.Array:
    slope = spectral.to_grid(spectral.derivative(modes))
    return (action[:, 0] * 2 * jnp.pi / len(slope)) ** 2 * jnp.abs(slope) * slope


def energy(modes: jax.Array) -> jax.Array:
    """|û_k|², for k from 1 to below the last."""
    return modes[1:-1].real ** 2 + modes[1:-1].imag ** 2


def spectrum_error(spectrum: jax.Array, reference: jax.Array) -> jax.Array:
    """The root mean square over k of log(E_k / reference_k)."""
    return jnp.sqrt(jnp.mean(jnp.log(spectrum / reference) ** 2, -1))


@struct
class DynamicSmagorinsky:
    """The classical policy, which fits one C to the present field by Germano's identity."""

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(self, memory: Any, key: Any, observation: Any, env_state: Any, **_: Any) -> Any:
        """The same C in every cell."""
        constant = spectral.dynamic_smagorinsky(env_state.value.coarse.modes)
        return jnp.full((len(observation), 1), constant), memory


class State(NamedTuple):
    """Both simulations, and the running means [2, k] of their resolved spectra."""

    coarse: spectral.Flow
    fine: spectral.Flow
    spectra: jax.Array


class BurgersTurbulence(Simulation):
    """Each point of a coarse simulation sets its Smagorinsky constant, for `hold` steps.

    A resolved simulation runs beside it, from rest, with the same forcing: on k = 1, 2, 3, a sine
    and a cosine of Gaussian amplitudes with deviation `forcing` / (π sqrt(2 k hold dt)), drawn for
    each action. The reward is minus the mean square of the log ratio of their running spectra, in
    which each step has the weight `averaging`. All cells share it.
    """

    parameters: ClassVar = {
        "viscosity": (0.02, POSITIVE),
        "forcing": (1.0, NON_NEGATIVE),
        "dt": (0.002, POSITIVE),
        "averaging": (0.05, FRACTION),
    }

    def __init__(self, cells: int = 32, fine_cells: int = 256, hold: int = 10) -> None:
        self.cells, self.hold = as_size("cells", cells, minimum=10), as_size("hold", hold)
        self.fine_cells = as_size("fine_cells", fine_cells, minimum=self.cells)
        if self.cells % 2 or self.fine_cells % 2:
            raise ValueError(f"cells and fine_cells must be even, not {cells} and {fine_cells}.")
        super().__init__(Box(0, 0.6, (self.cells, 1)), time_limit=max(1, 10_000 // self.hold))

    def start(self, key: jax.Array, params: Any) -> State:
        coarse, fine = map(spectral.at_rest, (self.cells, self.fine_cells))
        return State(coarse, fine, jnp.zeros((2, self.cells // 2 - 1)))

    def sense(self, state: State, params: Any) -> jax.Array:
        return observe(spectral.to_grid(state.coarse.modes))

    def advance(self, key: jax.Array, state: State, action: Any, time: Any, params: Any) -> Outcome:
        k = jnp.arange(1, _FORCED + 1)
        amplitudes = params.forcing / (jnp.pi * jnp.sqrt(2 * k * self.hold * params.dt))
        force = amplitudes * jax.lax.complex(*jax.random.normal(key, (2, _FORCED))) / 2

        def integrate(flow: spectral.Flow, closure: Any) -> spectral.Flow:
            forcing = jnp.pad(force, (1, len(flow.modes) - _FORCED - 1))

            def substep(i: Any, flow: spectral.Flow) -> spectral.Flow:
                source, is_first = forcing + closure(flow.modes), time + i == 0
                return spectral.step(flow, source, params.viscosity, params.dt, is_first)

            return jax.lax.fori_loop(0, self.hold, substep, flow)

        def closure(modes: jax.Array) -> jax.Array:
            return spectral.derivative(spectral.to_modes(_smagorinsky(action, modes)))

        coarse, fine = integrate(state.coarse, closure), integrate(state.fine, lambda modes: 0)
        resolved = fine.modes[: len(coarse.modes)]
        present = jnp.stack([energy(coarse.modes), energy(resolved)])
        spectra = state.spectra + params.averaging * (present - state.spectra)
        own, reference = spectra + _LEAST_ENERGY
        reward = -jnp.mean(jnp.log(own / reference) ** 2)

        u = spectral.to_grid(coarse.modes)
        has_blown_up = ~(jnp.abs(u).max() < 100)
        info = {"solution": u, "exact": spectral.to_grid(fine.modes), "spectra": present}
        reached = State(coarse, fine, spectra)
        state = jax.tree.map(lambda old, new: jnp.where(has_blown_up, old, new), state, reached)
        return Outcome(state, jnp.where(has_blown_up, -100, reward), has_blown_up, info)
