"""The environments with one agent, against closed forms and the figures of their baselines."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import rljax
from rljax.envs import epidemic
from rljax.envs.pde import heat, pod_closure
from tests.deep.support import KEY, quick_jit

close = np.testing.assert_allclose


def play(env, policy, steps, key=KEY):
    """The rewards and the last state, without the machinery of batches and resets."""

    def step(carry, key):
        *carry, reward, _, _ = env.gymnax_env.step_env(key, carry[1], policy(*carry), env.params)
        return tuple(carry), reward

    start = env.gymnax_env.reset_env(key, env.params)
    (_, end), rewards = jax.lax.scan(step, start, jax.random.split(key, steps))
    return rewards, end.value


# Settings, and a physical parameter.
SMALL = {
    "HeatControl-v0": ({"side": 3, "noise": 0.3}, "diffusivity"),
    "PODClosure-v0": ({"modes": 3, "points": 65, "hold": 2}, "reynolds"),
    "EquationDiscovery-v0": ({"cells": 8, "hold": 1}, "convection"),
    "FlowControl-v0": ({"cells": 10}, "dt"),
    "Chemotherapy-v0": ({"spread": 0.03}, "growth"),
    "EpidemicDiffusion-v0": ({"substeps": 2, "infected": 20}, "contact_rate"),
}


@pytest.mark.parametrize("name", SMALL)
def test_returns_have_the_right_derivatives_in_actions_and_parameters(name, x64):
    settings, parameter = SMALL[name]
    env = rljax.make(name, **settings)
    action = 0.4 * env.action_space.low + 0.6 * env.action_space.high

    def total(scales):
        changed = env.replace(**{parameter: scales[0] * env.params[parameter]})
        return play(changed, lambda *_: scales[1] * action, 2)[0].sum()

    derivative = quick_jit(lambda scales, along: jax.jvp(total, (scales,), (along,)))
    for along in np.eye(2):
        slope = derivative(np.ones(2), along)[1]
        above, below = (derivative(1 + h * along, along)[0] for h in (1e-5, -1e-5))
        assert slope != 0
        close(slope, (above - below) / 2e-5, rtol=1e-4)


def test_heat_steps_exactly_and_its_regulator_solves_the_full_riccati_equation():
    env = rljax.make("HeatControl-v0", side=3, time_limit=5)
    line = 16 * (np.eye(3, k=1) + np.eye(3, k=-1) - 2 * np.eye(3))
    laplacian = 0.02 * (np.kron(line, np.eye(3)) + np.kron(np.eye(3), line))
    A = scipy.linalg.expm(0.1 * laplacian)
    B, P = np.linalg.solve(laplacian, A - np.eye(9)), np.zeros((9, 9))
    for _ in range(5):
        P = P + np.eye(9)
        P = A.T @ (P - P @ B @ np.linalg.solve(np.eye(9) + B.T @ P @ B, B.T @ P)) @ A
    regulator = heat.Regulator.of(env)

    @quick_jit
    def run():
        rewards, _ = play(env, lambda u, state: regulator.act((), None, u, state)[0], 5)
        return env.gymnax_env.start(KEY, env.params), rewards.sum()

    u, total = run()
    close(-total, 0.1 * u @ P @ u / 9, rtol=1e-4)


def test_the_reduced_models_have_their_errors():
    env = rljax.make("PODClosure-v0")

    @quick_jit
    def error(reynolds, scale):
        viscosities = scale * jnp.arange(1, 9) / 8
        rewards, _ = play(env.replace(reynolds=reynolds), lambda *_: viscosities, 50)
        return 1e3 * jnp.sqrt(-rewards.mean())

    found = [[error(x, scale) for x in (1200.0, 1500.0, 2000.0)] for scale in (0.0, 8e-4)]
    close(found, [[12.19, 16.97, 23.87], [4.84, 6.47, 8.64]], rtol=0.01)


def test_the_reduced_models_reference_solves_burgers_equation(x64):
    def residual(x):
        u, u_x = pod_closure.exact_solution, jax.grad(pod_closure.exact_solution)
        at = (x, 0.3, 100.0)
        return jax.grad(u, 1)(*at) + u(*at) * u_x(*at) - jax.grad(u_x)(*at) / 100

    close(quick_jit(jax.vmap(residual))(np.linspace(0, 1, 11)), 0, atol=1e-12)


def test_discovery_moves_a_wave_as_the_linear_equation_does_and_survives_a_blow_up():
    env = rljax.make("EquationDiscovery-v0")
    snapshots = quick_jit(env.gymnax_env.snapshots)(np.array([0, 0.2, 0.5, 0.3]), env.params)
    x = np.arange(64) * np.pi / 32
    close(snapshots[-1, 0], np.exp(-0.3) * (np.exp(-0.2) * np.sin(x - 0.5) + 0.5), atol=1e-3)

    reward = quick_jit(lambda env, c: play(env, lambda *_: c, 1)[0][0])
    assert reward(env, np.array([1, 0.1, 0, 0])) > 9
    assert reward(env.replace(dt=1), np.array([2, 0.3, 1, -1])) == pytest.approx(-4)


def test_a_steady_source_raises_the_flux_by_its_integral():
    env = rljax.make("FlowControl-v0", cells=20, disturbance=0, dt=0.05)
    rewards, u = quick_jit(lambda: play(env, lambda *_: jnp.full(1, 0.55), 100))()
    close(u[:9], 0.5, rtol=1e-5)
    close(u[13:], 0.6, rtol=1e-4)
    close(rewards[-1], -0.1, rtol=0.1)


def test_doses_have_their_costs():
    def cost(env, size):
        top = jnp.ones(1) if env.gymnax_env.levels is None else 4
        return -play(env, lambda seen, _: top * (seen[1] > size), 60)[0].sum()

    env, cost = rljax.make("Chemotherapy-v0"), quick_jit(cost)
    found = [cost(env, size) for size in (2.0, -1.0, 0.12)]
    found += [cost(env.replace(growth=1.55), 0.12), cost(env.replace(levels=5), 0.12)]
    close(found, [97.05, 9.459, 8.037, 27.06, 8.037], rtol=1e-3)


def test_the_sampled_epidemic_has_the_costs_of_its_table():
    env = rljax.make("Epidemic-v0")

    @quick_jit
    def costs(control):
        def run(key):
            return -play(env, lambda _, state: control * (state.value.infected > 0), 30, key)[0]

        return jax.vmap(run)(jax.random.split(KEY, 1000)).sum(1)

    for control, exact in ((0, 13.946), (2, 2.475)):
        found = np.asarray(costs(control))
        assert abs(found.mean() - exact) < 3 * found.std() / len(found) ** 0.5
    assert not env.is_differentiable


def test_the_diffusion_has_its_drift_and_covariance_and_no_gradient_trouble_at_extinction():
    env = rljax.make("EpidemicDiffusion-v0", population=1000, infected=200, substeps=1)

    def step(key, infected, cut):
        state = epidemic.State(800.0, infected, 0.0)
        return env.gymnax_env.advance(key, state, cut[None], 0, env.params).info["solution"]

    steps = quick_jit(
        jax.vmap(jax.jacrev(lambda *x: (step(*x),) * 2, 2, has_aux=True), (0, None, None))
    )
    keys = jax.random.split(KEY, 4000)
    people = np.asarray(steps(keys, 200.0, np.float32(0.2))[1])
    close(people.mean(0), [800 - 160, 200 + 160 - 100], atol=1)
    close(np.cov(people.T), [[160, -160], [-160, 260]], rtol=0.1)
    close(steps(keys, 0.0, np.float32(0.2))[0], 0)


def test_a_horizon_that_is_part_of_the_problem_terminates():
    env = rljax.make("Chemotherapy-v0", time_limit=2)
    paths = rljax.simulate(lambda seen: jnp.ones(1), env)
    assert paths.terminated[0].tolist() == [False, True]
    close(paths.next_observations[0, :, -1], [0.5, 1])


def test_sizes_and_parameters_are_checked():
    for name, settings, message in [
        ("Epidemic-v0", {"infected": 101}, "must not exceed the population"),
        ("FlowControl-v0", {"disturbance": 0.6}, "disturbance is 0.6"),
        ("Chemotherapy-v0", {"levels": 1}, "levels"),
        ("PODClosure-v0", {"modes": 600}, "only 501 snapshots"),
        ("EquationDiscovery-v0", {"drift": np.nan}, "drift is nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            rljax.make(name, **settings)
