import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import MDP, dp
from rljax.dp import chains
from tests.references import Tables, optimal_values, random_tables

STATES, ACTIONS = 4, 3
POLICIES = np.array(list(itertools.product(range(ACTIONS), repeat=STATES)))


def structured_tables(seed, count, rewards):
    """Mostly deterministic, and so full of periods, separate classes and exact ties."""
    rng = np.random.default_rng(seed)
    shape = (count, STATES, ACTIONS)
    first, second = np.eye(STATES)[rng.integers(STATES, size=(2, *shape))]
    first = np.where(rng.random((*shape, 1)) < 0.3, np.eye(STATES)[:, None], first)
    share = rng.choice([0, 0, 0.25], (*shape, 1))
    mask = (rng.random(shape) < 0.5) | (np.arange(ACTIONS) == 1)
    terminated = rng.random((*shape, STATES)) < rng.choice([0, 0.2, 0.4], (count, 1, 1, 1))
    probabilities = (1 - share) * first + share * second
    return Tables(probabilities, rng.choice(rewards, shape), np.ones(count), mask, terminated)


def every_policy(tables):
    """The gain, the bias and the limiting matrix of each deterministic policy, by brute force."""
    states = np.arange(STATES)
    transitions = (tables.probabilities * ~tables.terminated)[:, states, POLICIES]
    rewards = tables.rewards[:, states, POLICIES][..., None]
    limit = np.linalg.matrix_power((np.eye(STATES) + transitions) / 2, 2**15)
    gain = limit @ rewards
    bias = np.linalg.solve(np.eye(STATES) - transitions + limit, rewards - gain)
    allowed = tables.mask[:, states, POLICIES].all(-1, keepdims=True)
    return np.where(allowed, gain[..., 0], -np.inf), bias[..., 0], limit @ abs(rewards)


def of_policy(table, policy):
    return table[np.arange(len(table)), np.asarray(policy) @ ACTIONS ** np.arange(STATES)[::-1]]


@pytest.mark.parametrize(("form", "double"), [("dense", True), ("sparse", False)])
def test_total_reward_matches_the_best_of_every_policy(form, double):
    tables = structured_tables(0, 1000, [0, 0, 0, -1.1, -0.7, 0.313])
    gain, bias, lasting = every_policy(tables)
    has_total = (lasting[..., 0] < 1e-9).all(-1, keepdims=True) & (gain > -np.inf)
    exact = np.where(has_total, bias, -np.inf).max(1)
    is_finite = np.isfinite(exact).all(-1) & (gain.max((1, 2)) < 1e-9)
    with jax.enable_x64(double):
        solution = jax.device_get(rljax.solve(getattr(tables, form)(), throw=False))
    assert 300 < is_finite.sum() < 900
    assert (solution.converged == is_finite).all()
    errors = abs(solution.values[is_finite] - exact[is_finite]).max(-1)
    assert (errors <= solution.error_bound[is_finite] + 1e-13).all()
    assert solution.error_bound[is_finite].max() < (1e-11 if double else 1e-2)
    assert_allclose(of_policy(bias, solution.policy)[is_finite], exact[is_finite], atol=1e-4)


def test_a_reward_that_never_ends_is_named():
    loop = MDP.from_dense([[[1.0], [1.0]]], [[1.0, 0.0]], 1)
    with pytest.raises(rljax.ConvergenceError, match="without limit"):
        rljax.solve(loop)
    with pytest.raises(rljax.ConvergenceError, match="never ends from state 0"):
        rljax.solve(loop.replace(rewards=[[-1.0, -2.0]]))


@pytest.mark.parametrize(("form", "double"), [("dense", False), ("sparse", True)])
def test_average_reward_matches_the_best_of_every_policy(form, double):
    tables = structured_tables(1, 1000, [0, 1, 1, 2.5, -0.7])
    gain, bias, _ = every_policy(tables)
    exact, slack = gain.max(1), 1e-9 if double else 1e-3
    assert (np.ptp(exact, axis=-1) > 0.1).sum() > 100
    with jax.enable_x64(double):
        solution = jax.device_get(dp.average_reward(getattr(tables, form)()))
    assert_allclose(solution.gain, exact, atol=slack)
    assert (abs(solution.gain - exact).max(-1) <= solution.error_bound + 1e-10).all()
    assert_allclose(of_policy(gain, solution.policy), exact, atol=slack)
    assert_allclose(of_policy(bias, solution.policy), solution.bias, atol=10 * slack)


def test_chains_too_large_for_a_matrix(x64):
    """Many small MDPs side by side are one large multichain MDP, whose answers are known."""
    count = chains._DIRECT_STATES // STATES + 1
    tables = structured_tables(2, count, [0, 1, 2.5, -0.7])
    successors = np.arange(count * STATES).reshape(count, 1, 1, STATES) + np.zeros(
        (STATES, ACTIONS, 1), int
    )
    joined = [x.reshape(-1, *x.shape[2:]) for x in (successors, *tables[:2], *tables[3:])]
    mdp = MDP.from_sparse(*joined[:3], 0.9, mask=joined[3], terminated=joined[4])
    assert_allclose(dp.average_reward(mdp).gain, every_policy(tables)[0].max(1).ravel(), atol=1e-9)

    policy, initial = np.ones(mdp.num_states, int), np.asarray(mdp.initial)
    transitions = np.asarray(dp.induced_chain(mdp, policy).transitions)
    visits = np.linalg.solve(np.eye(len(initial)) - 0.9 * transitions.T, initial)
    assert_allclose(dp.occupancy(mdp, policy), visits, atol=1e-12)
    restarting = (
        np.eye(len(initial)) + transitions + np.outer(1 - transitions.sum(1), initial)
    ) / 2
    limit = initial @ np.linalg.matrix_power(restarting, 2**13)
    assert_allclose(dp.stationary_distribution(mdp, policy), limit, atol=1e-10)


def backward(tables, terminal, rewards, policy=None):
    """In extended precision; `tables` has one member for each period."""
    values = [terminal.astype(np.longdouble)]
    for t in reversed(range(len(rewards))):
        now = tables.member(t)
        q = rewards[t] + now.discount * (now.probabilities * ~now.terminated) @ values[0]
        values.insert(
            0, np.where(now.mask, q, -np.inf).max(1) if policy is None else (policy[t] * q).sum(1)
        )
    return np.array(values)


def test_finite_horizon_with_everything_varying(precision):
    form = "dense" if precision else "sparse"
    tables = random_tables(3, 9, discounts=(0.9, 1))
    mdp, terminals = getattr(tables, form)(), np.random.default_rng(0).normal(size=(2, 6))
    solution = jax.device_get(dp.finite_horizon(mdp, 9, terminals, by_period=True))
    exact = np.array([backward(tables, last, tables.rewards) for last in terminals])
    errors = abs(np.asarray(solution.values) - exact).max((1, 2))
    assert np.all(
        (errors <= solution.error_bound) & (solution.error_bound < 1e-4 * abs(exact).max())
    )
    played = dp.evaluate_finite_horizon(mdp, solution.policy, terminals, by_period=True)
    assert_allclose(played, exact.astype(float), atol=solution.error_bound.max())


def test_rewards_by_period_and_a_time_dependent_policy():
    tables = random_tables(4, 1, discounts=(1,))
    tables = tables._replace(terminated=tables.terminated & False)
    mdp, rewards = tables.member(0).dense(), np.random.default_rng(0).normal(size=(4, 6, 3))
    solution = dp.finite_horizon(mdp, 4, rewards=rewards)
    assert_allclose(
        solution.values,
        backward(tables.member([0] * 4), np.zeros(6), rewards).astype(float),
        atol=1e-5,
    )
    assert dp.finite_horizon(mdp, 0).policy.shape == (0, 6)

    forest = rljax.problems.forest(discount=1, time_limit=3)
    best = dp.finite_horizon(forest, 3)
    returns = rljax.evaluate(dp.TimeDependentPolicy(best.policy), forest, episodes=4000)
    assert returns.mean() == pytest.approx(best.values[0].mean(), abs=0.25)
    with pytest.raises(ValueError, match="horizon="):
        dp.evaluate_finite_horizon(forest, [0, 0, 0])
    with pytest.raises(ValueError, match="last batch axis"):
        dp.finite_horizon(forest, 3, by_period=True)


def test_error_bound_holds_on_thousands_of_mdps(precision):
    count = 2000
    tables = random_tables(5, count, discounts=(0.3, 0.9, 0.99, 0.999, 0.9999))
    exact = np.array([optimal_values(tables.member(i)) for i in range(count)])
    solution = jax.device_get(rljax.solve(tables.dense(), max_iterations=2000))
    assert (abs(solution.values - exact).max(-1) <= solution.error_bound).all()


def test_soft_values_solve_the_soft_equation(precision):
    tables = random_tables(6, 100, discounts=(0, 0.5, 0.9))
    temperature = np.random.default_rng(0).choice([0.01, 0.5, 2], 100)
    solution = jax.device_get(dp.soft_value_iteration(tables.sparse(), temperature))
    values, beta = np.zeros((100, 6), np.longdouble), temperature[:, None]
    for _ in range(450):
        future = ((tables.probabilities * ~tables.terminated) @ values[:, None, :, None])[..., 0]
        q = np.where(tables.mask, tables.rewards + tables.discount[:, None, None] * future, -np.inf)
        weights = np.exp((q - q.max(-1, keepdims=True)) / beta[..., None])
        values = q.max(-1) + beta * np.log(weights.sum(-1))
    assert (abs(solution.values - values).max(-1) <= solution.error_bound).all()
    policy = (weights / weights.sum(-1, keepdims=True)).astype(float)
    assert_allclose(solution.policy, policy, atol=1e-8 if precision else 0.02)


def test_a_long_soft_horizon_nears_the_soft_solution():
    mdp = rljax.problems.forest(discount=0.5)
    finite, endless = dp.finite_horizon(mdp, 30, temperature=2), dp.soft_value_iteration(mdp, 2)
    assert_allclose(finite.values[0], endless.values, rtol=1e-5)
    assert_allclose(finite.policy[0], endless.policy, rtol=1e-4)
