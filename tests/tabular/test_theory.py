import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import dp, estimators
from rljax.core.exploration import draw_action

VALUES, MASK = jnp.array([1.0, 5.0, 1.0, 0.0]), jnp.array([True, False, True, True])
VISITS = jnp.array([4, 0, 1, 3])
BONUSES = np.sqrt(np.log(8) / np.array([4, 1, 1, 3]))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (rljax.Greedy(), [1, 0, 1, 0]),
        (rljax.UniformRandom(), [1, 0, 1, 1]),
        (rljax.EpsilonGreedy(0.3), [0.45, 0, 0.45, 0.1]),
        (rljax.EpsilonGreedy(rljax.schedules.Linear(1, 0, 200)), [5, 0, 5, 2]),
        (rljax.Boltzmann(2), [np.exp(0.5), 0, np.exp(0.5), 1]),
        (rljax.Boltzmann(0), [1, 0, 1, 0]),
        (rljax.UCB(), [0, 0, 1, 0]),
        (rljax.UCB(then=rljax.Boltzmann()), np.exp(VALUES + BONUSES) * MASK),
        (
            rljax.UCB(count="global", then=rljax.Boltzmann()),
            np.exp(VALUES + BONUSES * np.sqrt(np.log(100) / np.log(8))) * MASK,
        ),
    ],
)
def test_rules_give_and_draw_these_chances(rule, expected):
    expected = np.array(expected) / np.sum(expected)
    np.testing.assert_allclose(rule.probabilities(VALUES, MASK, 100, VISITS), expected, atol=1e-6)
    draw = jax.jit(jax.vmap(lambda u: draw_action(rule, u, VALUES, MASK, 100, VISITS)))
    shares = np.bincount(draw(jnp.arange(1000) / 1000), minlength=4) / 1000
    np.testing.assert_allclose(shares, expected, atol=0.003)


def test_ucb_tries_untried_actions_first():
    chances = rljax.UCB().probabilities(VALUES, MASK, 3, jnp.array([3, 0, 0, 0]))
    np.testing.assert_array_equal(chances, [0, 0, 0.5, 0.5])


@pytest.mark.parametrize("seed", range(5))
def test_importance_sampling_is_unbiased(seed):
    # Every path of three steps, weighted by its exact chance under the behaviour.
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.ones(2), (2, 2)), rng.normal(size=(2, 2))
    target, behaviour = rng.dirichlet(np.full(2, 3), (2, 2))
    paths = np.array(list(itertools.product(range(2), repeat=5)))
    states, actions = np.insert(paths[:, :2], 0, 0, axis=1), paths[:, 2:]
    moved = moves[states[:, :2], actions[:, :2], states[:, 1:]]
    chances = behaviour[states, actions].prod(1) * moved.prod(1)
    returns = rewards[states, actions] @ 0.9 ** np.arange(3)
    ratios = estimators.importance_ratios(target[states, actions], behaviour[states, actions])[:, 0]
    singles = estimators.importance_sampling(returns[None], ratios[None])

    values = np.zeros(2)
    for _ in range(3):
        values = (target * (rewards + 0.9 * moves @ values)).sum(1)
    assert chances @ singles == pytest.approx(values[0], abs=1e-5)
    weighted = estimators.importance_sampling(returns, ratios * chances, weighted=True)
    assert weighted == pytest.approx(values[0], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_epsilon_soft_improvement_is_monotone(seed):
    mdp, rng = rljax.problems.random_dense(6, 3, seed=seed), np.random.default_rng(seed)
    policy = 0.1 + 0.7 * rng.dirichlet(np.ones(3), 6)
    for _ in range(3):
        better = jax.vmap(rljax.EpsilonGreedy(0.3).probabilities)(dp.action_values(mdp, policy))
        assert (dp.evaluate_policy(mdp, better) >= dp.evaluate_policy(mdp, policy) - 1e-4).all()
        policy = better


def test_running_means():
    samples = np.random.default_rng(0).normal(size=(50, 2))
    means = np.cumsum(samples, 0) / np.arange(1, 51)[:, None]
    np.testing.assert_allclose(estimators.running_mean(samples), means, atol=1e-6)
    np.testing.assert_allclose(estimators.running_mean([2, 4], 0.5, initial=8), [5, 4.5])
    with pytest.raises(ValueError, match="at least one sample"):
        estimators.running_mean([])


def test_episode_curves_measure_after_each_episodes_last_update():
    two_steps = rljax.problems.random_walk(3, right=1)
    algo = rljax.TD(learning_rate=0.5, rollout_length=4)
    curves = rljax.episode_curves(algo, two_steps, episodes=3, measure=lambda s: s.values[2])
    np.testing.assert_allclose(curves.measured, [[0.5, 0.75, 0.875]])
    np.testing.assert_array_equal([curves.lengths[0], curves.returns[0]], [[2] * 3, [1] * 3])


def test_a_bonus_on_the_reward_finds_a_distant_prize():
    from experiments.exploration import river

    algo = rljax.QLearning(exploration=rljax.UCB(added_to="reward"))
    assert rljax.dp.regret(river(), rljax.train(algo, river(), steps=20_000).policy) < 1e-3
