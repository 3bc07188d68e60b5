"""The environments with one agent per cell, and the classical schemes that they must beat."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax.envs.numerics import galerkin, gas, reconstructions, spectral, steppers
from rljax.envs.pde import dg_viscosity, euler_flux, newton, weno
from tests.deep.support import KEY, quick_jit

close = np.testing.assert_allclose

# Settings, a physical parameter, and the quantity that the scheme conserves.
SMALL = {
    "BurgersWENO-v0": ({"cells": 8}, "dt_over_dx", lambda x: x.u.mean()),
    "DGViscosity-v0": (
        {"cells": 5, "degree": 2, "hold": 2, "equation": "burgers"},
        "dt",
        lambda x: galerkin.cell_means(x.u).mean(),
    ),
    "EulerFlux-v0": ({"cells": 8}, "gamma", None),
    "BurgersTurbulence-v0": (
        {"cells": 10, "fine_cells": 12, "hold": 3},
        "viscosity",
        lambda x: x.coarse.modes[0].real,
    ),
    "NewtonGuess-v0": ({"cells": 6, "tolerance": 1e-13}, "diffusion", lambda x: x.current.mean()),
}


def test_the_euler_scheme_conserves_mass_and_energy_until_a_wave_leaves(x64):
    still = np.where(np.arange(24) < 12, np.array([[1.0], [0], [2.5]]), [[0.125], [0], [0.25]])
    env = rljax.make("EulerFlux-v0", cells=24)
    space, state = env.action_space, env.reset(KEY)[1]
    state = state._replace(value=state.value._replace(q=jnp.asarray(still)))
    after = env.step(state, np.random.default_rng(0).uniform(space.low, space.high), KEY).state
    assert abs(after.value.q - still).max() > 0.01
    np.testing.assert_allclose(after.value.q.sum(1)[::2], still.sum(1)[::2], rtol=1e-13)


@pytest.mark.parametrize("name", SMALL)
def test_steps_conserve_for_any_action_and_have_the_right_derivatives(name, x64):
    settings, parameter, total = SMALL[name]
    env = rljax.make(name, **settings)
    space, field = env.action_space, env.gymnax_env
    action = np.random.default_rng(0).uniform(space.low, space.high) * 0.9 + 0.05 * space.high

    def run(scales):
        params = env.params.replace(**{parameter: scales[0] * env.params[parameter]})

        def step(state, _):
            _, state, reward, _, info = field.step_env(KEY, state, scales[1] * action, params)
            return state, (reward, info.get("cell_rewards", reward[None]), info["solution"])

        start = field.reset_env(KEY, params)[1]
        end, (rewards, of_cells, solutions) = jax.lax.scan(step, start, length=2)
        change = 0.0 if total is None else total(end.value) - total(start.value)
        return rewards.sum() + (solutions**2).mean(), (change, rewards - of_cells.mean(1))

    derivative = quick_jit(lambda scales, along: jax.jvp(run, (scales,), (along,), has_aux=True))
    for along in np.eye(2):
        _, slope, zeros = derivative(np.ones(2), along)
        above, below = (derivative(1 + h * along, along)[0] for h in (1e-5, -1e-5))
        assert slope != 0
        close(slope, (above - below) / 2e-5, rtol=1e-2)
        close(np.hstack(zeros), 0, atol=1e-12)


def test_parameters_and_options_are_checked():
    with pytest.raises(ValueError, match="viscosity is -1.0, but must be positive"):
        rljax.make("BurgersTurbulence-v0", viscosity=-1)
    with pytest.raises(ValueError, match="must be even"):
        rljax.make("BurgersTurbulence-v0", cells=33)
    with pytest.raises(ValueError, match="Did you mean 'burgers'"):
        rljax.make("DGViscosity-v0", equation="burger")
    with pytest.raises(ValueError, match="gamma is 1.0"):
        rljax.make("EulerFlux-v0", gamma=1)
    assert rljax.make("BurgersWENO-v0").replace(cells=100).time_limit == 600


def test_the_classical_fluxes_have_their_errors_on_sods_problem():
    def error(flux, slope):
        def rate(q, t):
            def limiter(left, right):
                return slope * reconstructions.minmod(left, right)

            sides = reconstructions.muscl(euler_flux.stencils(q), limiter)
            return -100 * jnp.diff(flux(*sides, 1.4))

        data, exact = (
            euler_flux.cell_averages(euler_flux.SOD, t, 100, star=STAR) for t in (0, 0.2)
        )
        return jnp.abs(steppers.integrate(steppers.heun, rate, data, 0, 0.002, 100) - exact)[
            0
        ].mean()

    @quick_jit
    def errors():
        return [
            jax.vmap(lambda x, f=f: error(f, x))(jnp.arange(2.0)) for f in (gas.rusanov, gas.hllc)
        ]

    close(errors(), [[0.02594, 0.00886], [0.02011, 0.00693]], rtol=1e-3)


STAR = (0.303130, 0.927453)


def test_a_gas_that_turns_unphysical_ends_the_episode_with_finite_numbers():
    env = rljax.make("EulerFlux-v0", cells=4, slopes=False, dt_over_dx=50)
    field = env.gymnax_env

    @quick_jit
    def step():
        state = field.reset_env(KEY, env.params)[1]
        return field.step_env(KEY, state, np.ones((5, 1)), env.params)[:4]

    observation, _, reward, terminated = step()
    assert terminated
    assert reward <= -1
    assert np.isfinite(observation).all()


def test_constant_viscosities_have_their_errors_on_the_standard_box():
    env = rljax.make("DGViscosity-v0", randomness=0, hold=2000)
    field = env.gymnax_env

    @quick_jit
    def final(action):
        state = field.reset_env(KEY, env.params)[1]
        info = field.step_env(KEY, state, jnp.full((32, 1), action), env.params)[4]
        return info["l1"], info["overshoot"]

    found = [final(dg_viscosity.action_for(g)) for g in (0, 0.01)]
    close(found, [[0.0279, 0.106], [0.0327, 0.030]], rtol=0.01)


def test_learned_weno_fluxes_are_symmetric_consistent_and_open_a_transonic_fan():
    action = np.random.default_rng(0).uniform(-4, 4, (12, 4))
    fluxes = quick_jit(
        lambda u: (weno.fluxes(action + weno.observe(u)[:, :4], u), weno.weno5_roe(u))
    )
    close(fluxes(np.full(12, 3.0)), 4.5, rtol=1e-5)
    learned, classical = fluxes(np.repeat([-1.0, 1.0], 6))
    close([learned[5], classical[5]], [-0.5, 0.5], rtol=1e-5)

    action[:] = action[0]
    fluxes = quick_jit(lambda u: weno.fluxes(action + weno.observe(u)[:, :4], u))
    u = np.random.default_rng(1).normal(size=12)
    close(fluxes(-u[::-1]), np.roll(fluxes(u)[::-1], -1), atol=1e-5)


def test_dynamic_smagorinsky_is_off_for_resolved_waves_and_on_at_a_shock():
    x = np.arange(32) * np.pi / 16
    constant = quick_jit(lambda u: spectral.dynamic_smagorinsky(spectral.to_modes(u)))
    assert constant(np.sin(x)) < 0.01
    assert 0.1 < constant((x - np.pi) * (x > 0)) < 1


def test_no_correction_is_extrapolation():
    previous, current = np.random.default_rng(0).normal(size=(2, 6))
    found = quick_jit(newton.guess)(np.zeros((6, 1)), previous, current)
    close(found, 2 * current - previous, rtol=1e-5)
