import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers.purerl import GymnaxWrapper

import rljax
from rljax import control
from rljax.control import MPC, Problem

KEY = jax.random.key(0)


def test_mpc_swings_the_pendulum_up():
    env = rljax.make("Pendulum-v1")
    paths = rljax.simulate(MPC(env), env, episodes=64, seed=0)
    assert paths.returns.mean() > -160
    assert paths.observations[:, -1, 0].min() > 0.95


def test_mpc_counts_time_from_the_start_of_the_episode():
    env = rljax.Env.from_functions(
        lambda key, params: jnp.zeros(1),
        lambda key, x, u, params: (u, 0.0, False),
        action_space=rljax.Box(-9, 9, (1,)),
        time_limit=4,
    )
    problem = Problem(lambda x, u, t, p: u, lambda x, u, t, p: (u - t) ** 2)
    actions = rljax.simulate(MPC(problem, horizon=2, num_controls=1), env).actions
    np.testing.assert_allclose(actions.ravel(), [0, 1, 2, 3], atol=1e-5)
    sampled = MPC(problem, control.cem, horizon=1, options={"std": 2.0}, num_controls=1)
    np.testing.assert_allclose(rljax.simulate(sampled, env).actions, actions, atol=0.01)
    with pytest.raises(TypeError, match="num_controls"):
        MPC(problem)
    with pytest.raises(TypeError, match="Did you mean 'samples'"):
        MPC(env, control.mppi, options={"sample": 3})


class Doubled(GymnaxWrapper):
    def step(self, key, state, action, params=None):
        observation, state, reward, *rest = self._env.step(key, state, action, params)
        return observation, state, 2 * reward, *rest


def test_a_problem_keeps_wrappers_and_gradients_and_ignores_the_time_limit(x64):
    plain = rljax.make("Pendulum-v1", discount=0.9)
    wrapped = rljax.Env(Doubled(gymnax.make("Pendulum-v1")[0]), discount=0.9).replace(time_limit=2)
    path = rljax.simulate(lambda observation: jnp.ones(1), plain, length=5)
    start, problem = jax.tree.map(lambda x: x[0, 0], path.states), Problem.from_env(wrapped)

    @jax.jit
    def cost(torque):
        return problem.rollout(start, jnp.full((5, 1), torque))[1]

    np.testing.assert_allclose(cost(1.0), -2 * path.rewards[0] @ 0.9 ** np.arange(5))
    np.testing.assert_allclose(
        jax.grad(cost)(1.0), (cost(1 + 1e-6) - cost(1 - 1e-6)) / 2e-6, rtol=1e-5
    )
    states = problem.env_states(problem.rollout(start, jnp.ones((4, 1)))[0])
    np.testing.assert_allclose(states.theta, path.states.theta[0])


def test_nothing_is_earned_after_termination():
    env = rljax.Env.from_functions(
        lambda key, params: jnp.zeros(1),
        lambda key, x, u, params: (x + u, 1.0, x + u >= 2),
        action_space=rljax.Box(0, 1, (1,)),
        discount=1,
    )
    problem = Problem.from_env(env, lambda state, params: 100.0)
    assert problem.rollout(env.reset(KEY)[1], np.ones((5, 1)))[1] == -2


def test_environments_that_cannot_be_planned_in_are_refused():
    class Opaque(type(gymnax.make("Pendulum-v1")[0])):
        _supports_transition_gradients = False

    env = rljax.Env(Opaque())
    arguments = (Problem.from_env(env), env.reset(KEY)[1], np.zeros((3, 1)))
    for planner in (control.ilqr, control.shooting, control.pontryagin):
        with pytest.raises(TypeError, match="needs gradients"):
            planner(*arguments)
    assert control.random_shooting(*arguments).converged
    with pytest.raises(ValueError, match="must be a state of"):
        control.cem(arguments[0], env.reset(KEY)[0], arguments[2])
    with pytest.raises(TypeError, match="rljax.search"):
        Problem.from_env(rljax.make("CartPole-v1"))
    for refuse, name in [
        (Problem.from_env, "Pendulum-v1"),
        (MPC, "Pendulum-v1"),
        (rljax.search.MCTSPolicy, "CartPole-v1"),
        (lambda env: rljax.search.dijkstra(env, None), "CartPole-v1"),
    ]:
        with pytest.raises(TypeError, match="outside JAX"):
            refuse(rljax.Env.from_gymnasium(name))


def test_bounds_that_vary_follow_the_time_of_the_episode():
    limits = jnp.array([[1.0], [2.0], [3.0]])
    problem = control.Problem(
        lambda x, u, t, params: x, lambda x, u, t, params: -u[0], bounds=(0, limits)
    )
    policy = control.MPC(problem, control.random_shooting, 3, {"samples": 64, "std": 9.0})
    later = policy.reset(None)._replace(time=jnp.int32(1))
    assert policy.plan(later, 0, [0.0]).controls.ravel().tolist() == [2, 3, 3]
