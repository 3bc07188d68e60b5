import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import rljax
from rljax.core.distributions import Categorical, Gaussian
from rljax.core.observations import Moments
from rljax.core.policies import GreedyPolicy
from rljax.core.rollout import rollout, start_episodes

KEY = jax.random.key(0)


def test_epsilon_greedy_shares_ties_and_honours_masks():
    rule, values = rljax.EpsilonGreedy(0.3), jnp.array([1.0, 0.0, 1.0])
    np.testing.assert_allclose(rule.probabilities(values), [0.45, 0.1, 0.45], rtol=1e-6)
    masked = rule.probabilities(values, jnp.array([False, True, True]))
    np.testing.assert_allclose(masked, [0, 0.15, 0.85], rtol=1e-6)


def test_distributions_match_scipy():
    p, q = np.array([0.2, 0, 0.8]), np.array([0.5, 0, 0.5])
    first, second = (Categorical.masked(jnp.log(x + 1e-9), x > 0) for x in (p, q))
    assert first.kl(second) == pytest.approx(stats.entropy(p, q), rel=1e-5)
    assert first.entropy() == pytest.approx(stats.entropy(p), rel=1e-5)
    draws = first.draw(first.noise(KEY, (20_000, 3)))
    np.testing.assert_allclose(np.bincount(draws) / 20_000, p, atol=0.01)

    normal, peer = Gaussian(jnp.array([1.0]), jnp.log(jnp.array([2.0]))), stats.norm(1, 2)
    assert normal.log_prob(jnp.array([0.3])) == pytest.approx(peer.logpdf(0.3))
    assert normal.entropy() == pytest.approx(peer.entropy())


def test_moments_match_numpy():
    data = np.random.default_rng(0).normal(100, 3, (50, 2))
    moments = Moments.like(data[0]).update(jnp.asarray(data[:7])).update(jnp.asarray(data[7:]))
    np.testing.assert_allclose(moments.mean, data.mean(0), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, data.var(0), rtol=1e-4)


def test_greedy_policy_honours_masks():
    mask = [[False, True, True]]
    mdp = rljax.MDP.from_dense(np.ones((1, 3, 1)), np.zeros((1, 3)), mask=mask)
    policy = GreedyPolicy(jnp.array([[9.0, 1.0, 1.0]]), mdp.mask_lookup())
    assert policy(0) == 1
    assert set(policy.sample(KEY, np.zeros(50, int)).tolist()) == {1, 2}


def test_gaussian_policies_fit_their_box():
    env = rljax.Env.from_functions(
        lambda key, params: jnp.zeros(1),
        lambda key, x, action, params: (x, 0.0, False),
        action_space=rljax.Box([2, -1, -100], [6, 1, 100]),
    )
    algo = rljax.TRPO(hidden_sizes=())
    policy = algo.policy(jax.jit(algo.init)(KEY, env), env)
    assert policy([0.0]).tolist() == [4, 0, 0]
    actions = rollout(env, policy, start_episodes(env, KEY, 2000), KEY, 1)[1].action[0]
    np.testing.assert_allclose(actions.std(0), [2, 1, 100], rtol=0.06)
    samples = policy.sample(KEY, np.zeros((200, 1)))
    assert (samples.min(0).tolist(), samples.max(0).tolist()) == ([2, -1, -100], [6, 1, 100])
    with pytest.raises(ValueError, match=r"end in the shape \(1,\)"):
        policy(np.zeros(3))


@rljax.struct
class Counting:
    """Plays the number of steps that it has taken in this episode."""

    def reset(self, key):
        return 0

    def act(self, memory, key, observation, env_state, greedy=True):
        return memory, memory + 1


def test_memory_is_carried_and_reset_with_the_episode():
    mdp = rljax.MDP.from_dense(np.ones((1, 3, 1)), [[1, 10, 100]], time_limit=3)
    steps = rollout(mdp, Counting(), start_episodes(mdp, KEY, 1, Counting()), KEY, 7)[1]
    assert steps.action[:, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rljax.evaluate(Counting(), mdp, episodes=2).tolist() == [111, 111]
