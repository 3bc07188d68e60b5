import gymnasium
import jax
import numpy as np
import pytest

import rljax


class Tank:
    def __init__(self, leak):
        self.leak = leak

    def reset(self, seed):
        self.level = np.ones(1)
        return self.level

    def step(self, inflow):
        self.level = (1 - self.leak) * self.level + inflow
        return self.level, self.level[0], False


def tank(**options):
    space = rljax.Box(0, 1, (1,))
    return rljax.Env.from_simulator(Tank, action_space=space, params={"leak": 0.5}, **options)


def test_returns_follow_the_closed_form_for_each_parameter(precision):
    env = tank(time_limit=4)
    for leak in (0.5, 0.1):
        returns = rljax.evaluate(lambda level: 0 * level, env.replace(leak=leak), episodes=3)
        expected = sum((1 - leak) ** t for t in range(1, 5))
        np.testing.assert_allclose(returns, expected, rtol=1e-12 if precision else 1e-6)


def test_an_old_state_can_be_stepped_again():
    env, key = tank(time_limit=9), jax.random.key(0)
    first = env.step(env.reset(key)[1], [1.0], key)
    levels = [env.step(first.state, [inflow], key).observation[0] for inflow in (0.0, 1.0, 0.0)]
    np.testing.assert_allclose(levels, [0.75, 1.75, 0.75])


def test_an_episode_is_gymnasiums_own():
    env = rljax.Env.from_gymnasium("Pendulum-v1", g=4.0, time_limit=7)
    paths = rljax.simulate(lambda x: -x[2:], env.replace(g=6.0), episodes=1)
    own = gymnasium.make("Pendulum-v1", g=6.0)
    own.reset(seed=int(paths.states.seed[0, 0]))
    rewards = [own.step(np.asarray(action))[1] for action in paths.actions[0]]
    np.testing.assert_allclose(paths.rewards[0], rewards, rtol=1e-5)
    assert paths.truncated[0].tolist() == [False] * 6 + [True]


def test_a_sweep_resumes_exactly(tmp_path):
    env = rljax.Env.from_gymnasium("FrozenLake-v1", is_slippery=True)
    algo = rljax.QLearning(rollout_length=50, initial_value=1)
    whole = rljax.train(algo, env, steps=200)
    rljax.train(algo, env, steps=100, directory=tmp_path)
    resumed = rljax.train(algo, env, steps=200, directory=tmp_path)
    np.testing.assert_array_equal(resumed.state.q_values, whole.state.q_values)
    other = rljax.Env.from_gymnasium("FrozenLake-v1", is_slippery=False)
    with pytest.raises(rljax.StorageError):
        rljax.train(algo, other, steps=200, directory=tmp_path)


def test_bad_input_names_its_cause():
    with pytest.raises(TypeError, match="not the instance"):
        rljax.Env.from_simulator(Tank(0.1), action_space=2)
    with pytest.raises(TypeError, match="not the instance"):
        rljax.Env.from_gymnasium(gymnasium.make("CartPole-v1"))
    with pytest.raises(TypeError, match="action_space"):
        rljax.Env.from_simulator(Tank, params={"leak": 0.1})
    with pytest.raises(ValueError, match="made for 4 steps"):
        tank(time_limit=4).replace(time_limit=5)
