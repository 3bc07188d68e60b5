import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments.classic_control import CartPole
from gymnax.wrappers.purerl import GymnaxWrapper, LogWrapper

import rljax
from rljax.core.rollout import rollout, start_episodes

KEY = jax.random.key(0)
NAMES = [name for name in gymnax.registered_envs if "MNIST" not in name]


def roll(env, length=6, policy=None):
    space = env.action_space
    rest = np.zeros(space.shape) if isinstance(space, rljax.Box) else np.int64(0)
    return rollout(env, policy or (lambda _: rest), start_episodes(env, KEY, 2), KEY, length)[1]


@pytest.mark.parametrize("name", NAMES)
def test_every_gymnax_environment_traces_with_fixed_types(name, precision):
    steps = jax.eval_shape(roll, rljax.make(name))
    assert jax.eval_shape(lambda env: env.observation_space, rljax.make(name)) is not None
    assert steps.reward.dtype == (np.float64 if precision else np.float32)
    assert steps.reward.shape == steps.terminated.shape == (6, 2)


@pytest.mark.parametrize("name", ["Breakout-MinAtar", "DeepSea-bsuite", "UmbrellaChain-bsuite"])
def test_episodes_end_at_the_time_limit(name, x64):
    steps = jax.jit(roll)(rljax.make(name, time_limit=2))
    assert steps.done[1::2].all()
    assert steps.episode_length.max() == 2


def test_the_final_observation_is_kept_and_the_next_episode_is_fresh():
    steps = roll(rljax.make("CartPole-v1", time_limit=3))
    assert steps.truncated[:, 0].tolist() == [False, False, True] * 2
    assert not steps.terminated.any()
    np.testing.assert_array_equal(steps.next_observation[:2], steps.observation[1:3])
    assert np.all(steps.next_observation[2, :, 1] < -0.5)
    assert np.all(abs(steps.observation[3]) <= 0.05)


def test_wrappers_and_overridden_steps_are_kept():
    class Doubled(CartPole):
        def step(self, key, state, action, params=None):
            observation, state, reward, *rest = super().step(key, state, action, params)
            return observation, state, 2 * reward, *rest

    class Negated(GymnaxWrapper):
        def step(self, key, state, action, params=None):
            observation, state, reward, *rest = self._env.step(key, state, action, params)
            return observation, state, -reward, *rest

    assert np.all(roll(rljax.Env(Doubled())).reward == 2)
    assert np.all(roll(rljax.Env(Negated(CartPole()))).reward == -1)


@pytest.mark.parametrize("name", ["masscart", "masspole", "length"])
def test_cartpole_physics_follow_each_parameter(name):
    peer = gymnasium.make("CartPole-v1").unwrapped
    setattr(peer, name, 2.0)
    peer.total_mass, peer.polemass_length = (
        peer.masscart + peer.masspole,
        peer.masspole * peer.length,
    )
    env = rljax.make("CartPole-v1").replace(**{name: 2})
    observation, state = env.reset(KEY)
    peer.reset()
    peer.state = np.asarray(observation, float)
    np.testing.assert_allclose(env.step(state, 1, KEY).observation, peer.step(1)[0], atol=1e-6)


@pytest.mark.parametrize("start", [(-1.19, -0.05), (0.5, -0.01), (0.44, 0.05), (-0.5, 0.0)])
def test_continuous_mountain_car_is_gymnasiums(start):
    peer = gymnasium.make("MountainCarContinuous-v0").unwrapped
    peer.state = np.array(start)
    env = rljax.make("MountainCarContinuous-v0")
    state = env.reset(KEY)[1].replace(position=start[0], velocity=start[1])
    step, expected = env.step(state, jnp.array([0.3]), KEY), peer.step(np.array([0.3]))
    np.testing.assert_allclose(step.info["final_observation"], expected[0], atol=1e-6)
    assert (step.reward, step.terminated) == (pytest.approx(expected[1]), expected[2])


def test_actions_are_clipped_where_gymnax_does_not():
    env = rljax.make("Reacher-misc")
    state = env.reset(KEY)[1]
    far, edge = (env.step(state, jnp.full(2, push), KEY).observation for push in (50.0, 1.0))
    np.testing.assert_array_equal(far, edge)
    assert np.isinf(env.observation_space.high).all()


def test_equal_environments_share_a_trace():
    first, second = rljax.make("CartPole-v1", gravity=9), rljax.Env(*gymnax.make("CartPole-v1"))
    assert first.gymnax_env is second.gymnax_env
    assert list(map(type, jax.tree.leaves(first))) == list(map(type, jax.tree.leaves(second)))


def test_constructor_options_can_be_replaced():
    env = rljax.make("Catch-bsuite", 0.5, time_limit=7).replace(rows=4)
    assert (env.reset(KEY)[0].shape, env.time_limit, env.discount) == ((4, 5), 7, 0.5)


def counter(**options):
    return rljax.Env.from_functions(
        lambda key, params: 0,
        lambda key, n, action, params: (n + 1, params.pay * (action + 1), False),
        action_space=2,
        params={"pay": 1},
        time_limit=3,
        **options,
    )


@pytest.mark.parametrize("wrap", [lambda env: env, LogWrapper], ids=["bare", "wrapped"])
def test_the_mask_after_a_truncation_is_that_of_the_state_reached(wrap):
    inner = counter(action_mask=lambda n, params: jnp.array([True, n < 3]))
    steps = roll(rljax.Env(wrap(inner.gymnax_env), inner.params))
    assert steps.action_mask.all()
    assert steps.next_action_mask[:, 0, 1].tolist() == [True, True, False] * 2


def test_function_environments_differentiate():
    def total(pay):
        return rljax.simulate(lambda _: 1, counter().replace(pay=pay), length=5).returns[0]

    assert jax.grad(total)(2.0) == 6


def test_bad_input():
    with pytest.raises(ValueError, match="Did you mean 'CartPole-v1'"):
        rljax.make("cartpole")
    with pytest.raises(TypeError, match="Did you mean 'gravity'"):
        rljax.make("CartPole-v1", gravty=1)
    with pytest.raises(ValueError, match="gravity is nan"):
        rljax.make("CartPole-v1", gravity=np.nan)
    with pytest.raises(ValueError, match="discount is 1.5"):
        rljax.make("CartPole-v1", discount=1.5)
    with pytest.raises(ValueError, match=r"actions of shape \(1,\)"):
        rljax.evaluate(lambda observation: observation, "Pendulum-v1")
