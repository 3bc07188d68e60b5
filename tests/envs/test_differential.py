import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rljax
from rljax.control import LinearQuadratic, gaussian_policy, infinite_horizon_lqr
from rljax.envs import from_ode
from rljax.envs.numerics.steppers import STEPPERS, integrate

KEY = jax.random.key(0)


@pytest.mark.parametrize(("name", "order"), [("euler", 1), ("heun", 2), ("ssp_rk3", 3), ("rk4", 4)])
def test_a_stepper_has_its_order(name, order, x64):
    def error(steps):
        y = integrate(STEPPERS[name], lambda y, t: jnp.cos(t) * y, 1.0, 0.0, 2 / steps, steps)
        return abs(y - np.exp(np.sin(2)))

    assert np.log2(error(200) / error(400)) == pytest.approx(order, abs=0.15)


def test_an_ode_and_its_reward_match_scipy(x64):
    def drift(x, u, t, params):
        return [x[1], u[0] * jnp.cos(t) - params.stiffness * x[0]]

    env = from_ode(
        lambda key, params: [1, 0],
        drift,
        lambda x, u, t, params: -t * x[0] ** 2,
        action_space=rljax.Box(-1, 1, (1,)),
        dt=0.25,
        substeps=16,
        params={"stiffness": 2},
        time_limit=8,
    )
    paths = rljax.simulate(lambda x: jnp.array([0.5]), env)

    def reference(t, y):
        return [y[1], 0.5 * np.cos(t) - 2 * y[0], -t * y[0] ** 2]

    exact = solve_ivp(reference, (0, 2), [1, 0, 0], rtol=1e-11, atol=1e-12).y[:, -1]
    np.testing.assert_allclose([*paths.next_observations[0, -1], *paths.returns], exact, atol=1e-7)


def brownian(diffusion, **options):
    functions = (lambda key, params: [0, 0], lambda x, *_: -x, lambda *_: 1)
    return from_ode(*functions, diffusion=diffusion, action_space=2, dt=1, **options)


@pytest.mark.parametrize("spread", [np.array([1.0, 2.0]), np.array([[1.0], [2.0]])])
def test_an_sde_has_the_covariance_of_ornstein_and_uhlenbeck(spread):
    env = brownian(lambda *_: spread, substeps=64, time_limit=1)
    ends = rljax.simulate(lambda x: 0, env, episodes=8000).next_observations[:, 0]
    noise = np.diag(spread**2) if spread.ndim == 1 else spread @ spread.T
    np.testing.assert_allclose(np.cov(ends.T), noise * (1 - np.exp(-2)) / 2, rtol=0.07, atol=0.03)


def test_an_equation_can_terminate_and_is_checked():
    env = brownian(None, terminated=lambda x, params: True)
    assert rljax.evaluate(lambda x: 0, env, episodes=1) == pytest.approx(1)
    with pytest.raises(ValueError, match="Did you mean 'rk4'"):
        brownian(None, method="rk45")
    with pytest.raises(ValueError, match="diffusion must return"):
        brownian(lambda *_: jnp.ones(3)).reset(KEY)


def test_a_free_cart_and_pole_keep_their_energy_and_momentum(x64):
    env = rljax.make("CartPoleSwingUp-v0", start_spread=2, substeps=8, time_limit=40)
    _, angle, speed, spin = rljax.simulate(lambda x: jnp.zeros(1), env).states.value[0].T
    tip = speed + 0.5 * spin * np.cos(angle), -0.5 * spin * np.sin(angle)
    energy = speed**2 / 2 + 0.1 * ((tip[0] ** 2 + tip[1] ** 2) / 2 + 9.81 * 0.5 * np.cos(angle))
    assert np.ptp(angle) > 0.5
    assert max(np.ptp(energy), np.ptp(speed + 0.1 * tip[0])) < 1e-6


def test_gradients_flow_through_the_pendulum(x64):
    @jax.jit
    @jax.value_and_grad
    def total(mass):
        env = rljax.make("PendulumSwingUp-v0", mass=mass, start_spread=1, method="euler")
        return rljax.simulate(lambda x: x[2:], env, length=20).returns[0]

    difference = (total(1 + 1e-6)[0] - total(1 - 1e-6)[0]) / 2e-6
    assert abs(difference) > 0.01
    assert total(1.0)[1] == pytest.approx(float(difference), rel=1e-5)


def test_the_regulator_earns_what_it_promises():
    matrices = {"A": 1.05 * np.eye(3), "B": np.eye(3), "Q": np.eye(3), "R": np.diag([1, 2, 3])}
    law = infinite_horizon_lqr(LinearQuadratic(**matrices))
    paths = rljax.simulate(gaussian_policy(law), rljax.make("LinearQuadratic-v0", **matrices))
    assert -paths.returns[0] == pytest.approx(float(law.cost(paths.observations[0, 0])), rel=1e-5)
    with pytest.raises(ValueError, match="A, B, Q and R must be"):
        rljax.make("LinearQuadratic-v0", A=np.eye(3)).reset(KEY)
