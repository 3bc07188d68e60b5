"""The theorems, on seeded random MDPs."""

import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import rljax
from rljax import MDP, dp
from tests.references import optimal_values, policy_values, random_tables

COUNT = 40
TABLES = random_tables(7, COUNT, discounts=(0.3, 0.8, 0.95))
TABLES = TABLES._replace(rewards=TABLES.rewards / abs(TABLES.rewards).max((1, 2), keepdims=True))
DISCOUNT = TABLES.discount
BEST = np.array([optimal_values(TABLES.member(i)) for i in range(COUNT)], float)
LOGITS, NOISE = np.random.default_rng(0).normal(size=(2, COUNT, 6, 3))


@pytest.fixture
def mdp(x64):
    return TABLES.dense()


def policy(logits=LOGITS):
    return scipy.special.softmax(np.where(TABLES.mask, logits, -np.inf), -1)


def values_of(chances):
    return np.array([policy_values(TABLES.member(i), chances[i]) for i in range(COUNT)], float)


def test_a_policys_value_is_the_fixed_point_of_a_contraction(mdp):
    values, noise = values_of(policy()), NOISE[..., 0]
    assert_allclose(dp.bellman_expectation(mdp, policy(), values), values, atol=1e-12)
    moved = abs(dp.bellman_expectation(mdp, policy(), values + noise) - values).max(-1)
    assert np.all(moved <= DISCOUNT * abs(noise).max(-1) + 1e-12)


@pytest.mark.parametrize("size", [0.02, 0.3])
def test_greedy_loss_and_optimality(mdp, size):
    noise = size * NOISE[..., 0]
    greedy = np.asarray(dp.greedy_policy(mdp, BEST + noise))
    loss = (BEST - values_of(np.eye(3)[greedy])).max(-1)
    assert np.all(loss <= 2 * DISCOUNT / (1 - DISCOUNT) * abs(noise).max(-1))
    is_greedy_for_best = (greedy == np.asarray(dp.greedy_policy(mdp, BEST))).all(-1)
    assert ((loss < 1e-10) == is_greedy_for_best).all()
    assert 0 < is_greedy_for_best.sum() < COUNT


def test_policy_iteration_is_monotone(mdp):
    path = np.asarray(dp.iterates(mdp, 8, "policy_iteration").values)
    assert np.diff(path, axis=1).min() > -1e-12
    assert_allclose(path[:, -1], BEST, atol=1e-12)
    assert_allclose(
        dp.iterates(mdp, 8, "modified_policy_iteration", sweeps=600).values[:, -1], BEST, atol=1e-9
    )


def test_occupancy_and_the_performance_difference(mdp):
    old, new = policy(), policy(NOISE)
    pairs = np.asarray(dp.occupancy(mdp, new))[..., None] * new
    before, after = values_of(old).mean(-1), values_of(new).mean(-1)
    assert_allclose((pairs * TABLES.rewards).sum((1, 2)), after, atol=1e-12)
    assert_allclose((pairs * dp.advantages(mdp, old)).sum((1, 2)), after - before, atol=1e-11)
    assert_allclose(dp.regret(mdp, new, optimal_values=BEST), BEST.mean(-1) - after, atol=1e-11)
    endless = ~TABLES.terminated.any((1, 2, 3))
    assert_allclose(pairs.sum((1, 2))[endless], 1 / (1 - DISCOUNT[endless]))


def test_long_run_laws_of_a_periodic_chain_with_two_classes():
    rows = [[0, 0.25, 0, 0.75], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    mdp = MDP.from_dense(np.array(rows)[:, None], np.zeros((4, 1)), 1, initial=[1, 0, 0, 0])
    assert_allclose(dp.stationary_distribution(mdp, [0] * 4), [0, 0.125, 0.125, 0.75], atol=1e-6)
    assert dp.occupancy(mdp, [0] * 4).tolist() == [1, np.inf, np.inf, np.inf]
    assert dp.occupancy(mdp.replace(initial=[0, 0, 0, 1]), [0] * 4).tolist() == [0, 0, 0, np.inf]


def test_policy_gradients(mdp):
    def slope(function):
        return jax.grad(lambda x: function(dp.softmax_policy(mdp, x)).sum())(LOGITS)

    gradient = np.asarray(dp.policy_gradient(mdp, LOGITS))
    assert_allclose(slope(lambda new: dp.expected_return(mdp, new)), gradient, atol=1e-11)
    assert_allclose(slope(lambda new: dp.surrogate(mdp, policy(), new)), gradient, atol=1e-11)

    visits, chances = np.asarray(dp.occupancy(mdp, policy())), policy()
    scores = np.eye(3) - chances[..., None, :]
    fisher = np.einsum("ns,nsa,nsai,nsaj->nsij", visits, chances, scores, scores)
    natural = np.asarray(dp.natural_gradient(mdp, LOGITS)) / visits.sum(-1)[:, None, None]
    assert_allclose((fisher @ natural[..., None])[..., 0], gradient, atol=1e-11)

    # A critic that is linear in the scores, fitted to Q by least squares, gives the same gradient.
    q = np.where(TABLES.mask, dp.action_values(mdp, chances), 0)
    moments = np.einsum("ns,nsa,nsai,nsa->nsi", visits, chances, scores, q)
    critic = (scores @ np.linalg.pinv(fisher, 1e-10) @ moments[..., None])[..., 0]
    assert_allclose(
        np.einsum("ns,nsa,nsai,nsa->nsi", visits, chances, scores, critic), gradient, atol=1e-9
    )


@pytest.mark.parametrize("size", [0, 0.01, 0.1, 3])
def test_the_lower_bounds_hold(mdp, size):
    new = policy(LOGITS + size * NOISE)
    bounds, exact = dp.lower_bounds(mdp, policy(), new), values_of(new).mean(-1)
    assert np.all(
        (bounds.kl <= bounds.total_variation + 1e-12) & (bounds.total_variation <= exact + 1e-12)
    )
    if size == 0:
        assert_allclose(bounds.kl, exact, atol=1e-12)


@pytest.mark.parametrize("max_kl", [None, 0.05])
def test_ideal_trpo_never_lowers_the_return(max_kl, precision):
    ascent, slack = (
        jax.device_get(dp.ideal_trpo(TABLES.dense(), 30, max_kl=max_kl)),
        1e-10 if precision else 1e-4,
    )
    assert np.diff(ascent.returns).min() > -slack
    assert (ascent.returns[:, 1:] >= ascent.lower_bounds - slack).all()
    assert_allclose(
        ascent.returns[:, -1],
        values_of(ascent.policies[:, -1].astype(float)).mean(-1),
        atol=10 * slack,
    )
    if max_kl is None:
        assert (ascent.lower_bounds >= ascent.returns[:, :-1] - slack).all()
    else:
        assert ascent.max_kl.max() == pytest.approx(max_kl, rel=1e-3)
        assert_allclose(ascent.returns[:, -1], BEST.mean(-1), atol=1e-3)


def test_the_penalty_step_is_the_maximum_that_scipy_finds(x64):
    mdp, old = rljax.problems.random_dense(2, 2, discount=0.3), np.full((2, 2), 0.5)

    def loss(first):
        return -float(dp.lower_bounds(mdp, old, np.stack([first, 1 - first], -1)).kl)

    options = {"xatol": 1e-9, "fatol": 1e-12}
    found = scipy.optimize.minimize(
        loss, [0.49, 0.49], method="Nelder-Mead", bounds=[(0, 1)] * 2, options=options
    )
    assert dp.ideal_trpo(mdp, 1).lower_bounds[0] == pytest.approx(-found.fun, abs=1e-7)


@pytest.mark.parametrize("member", range(3))
def test_a_history_rule_has_a_markov_equivalent(member, x64):
    tables, terminal = TABLES.member(member), NOISE[member, :, 0]

    def rule(history):
        weights = np.random.default_rng(history).random(3) ** 4 * tables.mask[history[-1]]
        return weights / weights.sum()

    mdp = tables.sparse()
    markov = dp.evaluate_finite_horizon(mdp, dp.markov_equivalent(mdp, rule, 3), terminal)
    assert markov[0].mean() == pytest.approx(
        dp.evaluate_history_rule(mdp, rule, 3, terminal), abs=1e-12
    )
    with pytest.raises(ValueError, match="rule gave 5"):
        dp.markov_equivalent(mdp, lambda history: 5, 2)
