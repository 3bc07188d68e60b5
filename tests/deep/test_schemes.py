"""One agent per cell, gradients through the simulator, mixtures, and policies taken out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax.core.cells import Cell
from rljax.core.rollout import rollout, start_episodes
from tests.deep.support import KEY, quick_jit, table

PLAIN = {"optimizer": optax.sgd, "max_grad_norm": None, "normalize_rewards": False}


def _relay(key, x, push, params):
    """Each cell takes its left neighbour's action, and is paid its own."""
    return jnp.roll(push, 1), push.mean(), False, {"cell_rewards": push[:, 0]}


def relay(cells=4):
    return rljax.Env.from_functions(
        lambda key, params: jax.random.uniform(key, (cells, 1)),
        _relay,
        action_space=rljax.Box(-9, 9, (cells, 1)),
        time_limit=2,
    )


@pytest.mark.parametrize("group", [4, 2])
def test_a_batch_of_cells_shares_simulations(group):
    cell = Cell(relay(), None, None, num_envs=8, group=group)
    others = cell.for_all_cells(rljax.core.policies.as_policy(lambda x: x + 2, cell))

    @quick_jit
    def run():
        episodes = start_episodes(cell, KEY, 8)
        return rollout(cell.replace(others=others), lambda x: x + 1, episodes, KEY, 3)[1]

    seen = jax.device_get(run())
    fields, positions = seen.env_state.whole.value[0, :, :, 0], seen.env_state.position[0]
    assert len(np.unique(fields, axis=0)) == 8 // group
    assert all(len(set(row)) == group for row in positions.reshape(-1, group))
    members = np.arange(8)
    np.testing.assert_allclose(seen.observation[0, :, 0], fields[members, positions])
    np.testing.assert_allclose(seen.reward, seen.action[..., 0])
    # The neighbour is the learner's if the group is whole, and else follows the other policy.
    expected = fields[members, positions - 1] + (1 if group == 4 else 2)
    np.testing.assert_allclose(seen.next_observation[0, :, 0], expected, rtol=1e-6)
    assert seen.truncated.tolist() == [[False] * 8, [True] * 8, [False] * 8]
    assert (seen.observation[2] < 1).all()


def copying(cells):
    """Each cell sees 0 or 1, and is paid for giving it back."""

    def step(key, x, answer, params):
        rewards = -((answer - x) ** 2)
        following = jax.random.randint(key, (cells,), 0, 2)
        return following, rewards.mean(), False, {"cell_rewards": rewards}

    return rljax.Env.from_functions(
        lambda key, params: jax.random.randint(key, (cells,), 0, 2),
        step,
        action_space=rljax.Box(0, 1, (cells,)),
        observation_space=rljax.Box(0, 1, (cells,)),
        discount=0.5,
        time_limit=5,
    )


def test_a_tabular_learner_trains_cells_and_serves_another_grid():
    algo = rljax.PerCell(rljax.QLearning(rollout_length=300), choices=[1, 0.5, 0])
    policy = rljax.train(algo, copying(3), steps=300).policy
    field = np.array([0, 1, 1, 0, 1])
    np.testing.assert_array_equal(rljax.as_function(policy)(field), field)


def test_cells_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match=r"observations \[cells"):
        rljax.PerCell(rljax.PPO()).init(KEY, rljax.make("Pendulum-v1"))
    with pytest.raises(ValueError, match="shape of a cell's action"):
        rljax.PerCell(rljax.DQN(), choices=[[0, 1], [1, 0]]).init(KEY, relay())
    with pytest.raises(ValueError, match="must list the actions"):
        rljax.PerCell(rljax.DQN(), choices=[])
    with pytest.raises(TypeError, match="Pass an instance"):
        rljax.PerCell(rljax.PPO)


def _ring_step(key, x, push, params):
    x = jnp.roll(x, 1) / 2 + push
    return x, -jnp.sum(x[0] ** 2), False


START = np.array([[1.0], [-0.5], [0.25]])
RING = rljax.Env.from_functions(
    lambda key, params: START,
    _ring_step,
    action_space=rljax.Box(-np.inf, np.inf, (3, 1)),
    discount=0.9,
    time_limit=2,
)


def window_return(gain):
    """Of three steps, per step: a whole episode, and the first step of the next."""
    first = np.roll(START, 1) / 2 + gain * START
    second = np.roll(first, 1) / 2 + gain * first
    return -(2 * first[0, 0] ** 2 + 0.9 * second[0, 0] ** 2) / 3


SLOPE = (window_return(0.3 + 1e-6) - window_return(0.3 - 1e-6)) / 2e-6


def gain_after_a_step(algo, env):
    @quick_jit
    def run():
        state, metrics = algo.step(algo.init(KEY, env), env)
        policy = algo.policy(state, env)
        return getattr(policy, "policy", policy)(jnp.ones(1))[0], metrics

    return run()


def analytic(gain, **settings):
    settings = {"num_envs": 1, "rollout_length": 3, "learning_rate": 0.1} | settings
    return rljax.AnalyticPolicyGradient(**PLAIN, network=table([[gain]]), **settings)


def test_the_gradient_goes_through_neighbours_and_stops_at_an_episodes_end():
    gain, _ = gain_after_a_step(rljax.PerCell(analytic(0.3)), RING)
    assert gain == pytest.approx(0.3 + 0.1 * SLOPE, rel=1e-5)


def line(step):
    space = rljax.Box(-np.inf, np.inf, (1,))
    return rljax.Env.from_functions(
        lambda key, params: jnp.ones(1), step, action_space=space, discount=0.9
    )


def test_a_window_ends_in_the_critic():
    env = line(lambda key, x, push, params: (x + push, 0.0, False))
    algo = analytic(0.3, rollout_length=1, bootstrap=True, critic_network=table([[2.0]]))
    gain, metrics = gain_after_a_step(algo.replace(critic_epochs=1), env)
    assert gain == pytest.approx(0.3 + 0.1 * 0.9 * 2)
    assert metrics["critic_loss"] == pytest.approx((0.9 * 2 * 1.3 - 2) ** 2, rel=1e-4)


def test_a_gradient_that_is_not_finite_is_skipped():
    env = line(lambda key, x, push, params: (x, jnp.sqrt(push[0] ** 2), False))
    gain, metrics = gain_after_a_step(analytic(0.0, rollout_length=1), env)
    assert (gain, metrics["skipped"]) == (0, 1)


def test_an_environment_without_gradients_is_refused():
    with pytest.raises(TypeError, match="continuous actions"):
        rljax.AnalyticPolicyGradient().init(KEY, rljax.make("CartPole-v1"))
    opaque = type(rljax.make("Pendulum-v1").gymnax_env)()
    opaque._supports_transition_gradients = False
    with pytest.raises(TypeError, match="has no gradients"):
        rljax.AnalyticPolicyGradient().init(KEY, rljax.Env(opaque))


class Indifferent(nn.Module):
    @nn.compact
    def __call__(self, inputs, action):
        return inputs * self.param("weight", lambda _: jnp.zeros(()))


def test_mixtures_add_their_gradients_to_the_learners():
    learner = rljax.DDPG(
        **PLAIN,
        network=table([[0.3]]),
        critic_network=rljax.Direct(Indifferent()),
        learning_rate=0.1,
        critic_learning_rate=0,
        rollout_length=1,
        warmup_steps=0,
        batch_size=1,
        buffer_size=1,
    )
    taught = rljax.WithExamples(learner, [[2.0]], [[1.0]], weight=0.5, batch_size=2)
    both = rljax.WithSimulatorGradients(taught, weight=2, horizon=3, simulations=1)
    algo = rljax.PerCell(both)
    gain, metrics = gain_after_a_step(algo, RING)
    # Rewards are divided by the root mean square of their discounted running sums.
    first, second = -(0.425**2), -(0.04**2)
    scale = np.sqrt(np.mean(np.square([first, 0.9 * first + second, first])))
    from_examples = -0.5 * 2 * (0.3 * 2 - 1) * 2
    assert gain == pytest.approx(0.3 + 0.1 * (2 * SLOPE / scale + from_examples), rel=1e-4)
    assert metrics["example_loss"] == pytest.approx(0.4**2)


def test_mixtures_refuse_bad_input():
    with pytest.raises(TypeError, match="DQN does not offer"):
        rljax.WithSimulatorGradients(rljax.DQN())
    with pytest.raises(ValueError, match="one action for each observation"):
        rljax.WithExamples(rljax.PPO(), [[1], [2]], [[1]])
    with pytest.raises(ValueError, match="must be finite"):
        rljax.WithExamples(rljax.PPO(), [[1]], [[np.nan]])
    with pytest.raises(ValueError, match="must have shape"):
        rljax.WithExamples(rljax.PPO(), [[1]], [[1, 2]]).init(KEY, rljax.make("Pendulum-v1"))


def test_a_function_keeps_numpys_precision_and_is_differentiable():
    function = rljax.as_function(lambda x: 2 * x, lambda u, dx: u / dx, lambda a, u, dx: a - u)
    result = function(np.array([1 + 1e-12]), 1.0)
    assert isinstance(result, np.ndarray)
    assert result[0] - 1 == pytest.approx(1e-12, rel=1e-3)
    assert function(np.ones(1, np.float32), 1.0).dtype == np.float32
    assert jax.grad(function)(1.0, 0.5) == 3
    with pytest.raises(TypeError, match="not a policy"):
        rljax.as_function(3)
