import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax.core.networks import MLP, Critic
from tests.references import one_state

SMALL = rljax.TRPO(num_envs=8, rollout_length=16, hidden_sizes=(8,), batch_size=64)


@pytest.mark.optimized
def test_defaults_solve_cartpole_within_the_trust_region():
    result = rljax.sweep(rljax.TRPO(), "CartPole-v1", seeds=range(1000, 1016), steps=99_000)
    assert result.data["steps"].max() <= 100_000
    assert (result.data["final_return"] >= 475).sum() >= 15
    assert result.data["kl"].max() <= 0.01
    assert result.data["improvement"].min() >= 0


def test_the_critic_bootstraps_through_the_time_limit_and_a_zero_gradient_is_rejected():
    run = rljax.train(SMALL.replace(critic_learning_rate=0.03), one_state(), steps=30_000)
    value = Critic(MLP((8,))).apply(run.state.critic.params, jnp.ones((1, 1)))
    assert value[0] == pytest.approx(10, abs=0.1)
    assert not run.history["accepted"].any()


class Body(nn.Module):
    @nn.compact
    def __call__(self, observations):
        return nn.tanh(nn.Dense(8)(observations["target"]))


def test_a_gaussian_policy_with_its_own_network_and_a_normaliser():
    def reset(key, params):
        return {"target": 1000 + 100 * jax.random.uniform(key, (1,))}

    def step(key, state, action, params):
        return state, -jnp.sum((action - (state["target"] - 900) / 40) ** 2), True

    env = rljax.Env.from_functions(reset, step, action_space=rljax.Box(2, 6, (1,)))
    algo = SMALL.replace(network=Body(), normalize_observations=True)
    policy = rljax.train(algo, env, steps=15_000).policy
    targets = {"target": np.array([[1020.0], [1080.0]])}
    actions = policy(targets)
    np.testing.assert_allclose(actions, [[3], [4.5]], atol=0.15)

    leaves, structure = jax.tree.flatten(policy)
    copy = structure.unflatten([np.array(leaf) for leaf in leaves])
    rljax.evaluate(policy, env)
    np.testing.assert_array_equal(copy(targets), actions)
    np.testing.assert_array_equal(policy(targets), actions)


def test_masks_hold_in_training_and_in_the_policy():
    mdp = rljax.MDP.from_dense(np.ones((1, 3, 1)), [[9, 0, 1]], 0.5, mask=[[False, True, True]])
    run = rljax.train(SMALL, mdp, steps=3000)
    assert not run.diverged
    assert run.policy(0) == 2


def test_axes_of_length_one():
    run = rljax.train(SMALL.replace(num_envs=1, rollout_length=1), "Pendulum-v1", steps=2)
    assert not run.diverged
    assert run.policy(np.zeros(3)).shape == (1,)
