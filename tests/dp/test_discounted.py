import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import MDP, dp
from tests.references import optimal_values, policy_values, random_tables, toy_text

SOLVERS = [dp.solve, dp.value_iteration, dp.policy_iteration, dp.modified_policy_iteration]
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=lambda f: f.__name__)
FOREST = (
    [[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]],
    [[0, 0], [0, 1], [4, 2]],
)


def assert_within_bound(solution, exact):
    assert np.all(solution.converged)
    errors = np.abs(np.asarray(solution.values, np.longdouble) - exact).max(-1)
    np.testing.assert_array_less(errors, np.asarray(solution.error_bound) + 1e-300)


@every_solver
@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.optimized
def test_error_bound_holds_on_random_mdps(solver, form, precision):
    tables = random_tables(0, 200)
    exact = np.array([optimal_values(tables.member(i)) for i in range(200)])
    mdp = getattr(tables, form)()
    solution = solver(mdp)
    assert_within_bound(solution, exact)
    scale = (abs(exact).max(1) + abs(tables.rewards).max((1, 2))) / (1 - tables.discount)
    assert np.all(
        np.asarray(solution.error_bound) <= 60 * np.finfo(solution.values.dtype).eps * scale
    )
    assert np.take_along_axis(tables.mask, np.asarray(solution.policy)[..., None], -1).all()

    early = solver(mdp, max_iterations=2, throw=False)
    assert_within_bound(early._replace(converged=True), exact)


def test_rounding_cannot_keep_policy_iteration_going_on_a_periodic_chain():
    # Without fused multiply-adds, evaluating this one exactly leaves an oscillation.
    tables = random_tables(0, 200)
    solution = dp.policy_iteration(tables.sparse()[172], max_iterations=500)
    assert_within_bound(solution, optimal_values(tables.member(172)))


@every_solver
def test_two_state_traps(solver, precision):
    stay, swap = np.eye(2)[:, None], np.eye(2)[::-1, None]
    cases = [
        (stay, [1, 1], 0.99, 0, [100, 100]),
        (stay, [1, 1], 0.999, 0, [1000, 1000]),
        (swap, [1, -1], 0.99, 0, [1 / 1.99, -1 / 1.99]),
        (stay, [1, 1], 0.99, 0.5, [1 / 0.505] * 2),
        (swap, [0, 0], 0.99, 0, [0, 0]),
        (swap, [3, -2], 0, 0, [3, -2]),
    ]
    probabilities, rewards, discount, ending, exact = map(np.array, zip(*cases, strict=True))
    ending = ending[:, None, None, None] * np.ones((2, 1, 2))
    solution = solver(
        MDP.from_dense(probabilities, rewards[..., None], discount, terminated=ending)
    )
    assert np.all(abs(solution.values - exact).max(1) <= solution.error_bound + 1e-12)
    np.testing.assert_allclose(solution.values, exact, rtol=2e-4)


@every_solver
def test_forest_is_not_off_by_a_constant(solver):
    solution = solver(MDP.from_dense(*FOREST, 0.96))
    np.testing.assert_allclose(solution.values, [74.6496, 78.1056, 82.1056], rtol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_policy_iteration_does_not_cycle_on_ties(dense, precision):
    moves = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])[(np.arange(4)[:, None] + [0, 1, -1]) % 4]
    successors = np.clip(np.argwhere(np.ones((4, 4)))[:, None, None] + moves, 0, 3) @ [4, 1]
    chances = np.tile([0.6, 0.2, 0.2], (16, 4, 1))
    rest = {"rewards": -np.ones((16, 4)), "terminal_states": np.arange(16) == 15}
    if dense:
        mdp = MDP.from_dense((chances[..., None] * np.eye(16)[successors]).sum(2), **rest)
    else:
        mdp = MDP.from_sparse(successors, chances, **rest)
    solution = dp.policy_iteration(mdp)
    assert solution.values[0] == pytest.approx(-9.373463, abs=1e-4)
    assert solution.values[15] == pytest.approx(0, abs=1e-6)
    assert solution.iterations < 10


@pytest.mark.parametrize(
    ("name", "value"), [("Taxi-v4", 6.327464314919364), ("FrozenLake-v1", 0.5420259320004736)]
)
def test_gymnasium_values(name, value, x64):
    mdp = toy_text(name)
    solution = rljax.solve(mdp, tol=1e-9)
    assert solution.error_bound <= 1e-9
    assert solution.values @ mdp.initial == pytest.approx(value, abs=1e-9)
    np.testing.assert_allclose(dp.evaluate_policy(mdp, solution.policy), solution.values, atol=1e-8)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_evaluate_policy_matches_a_linear_solve(form, x64):
    tables = random_tables(1, 20)
    chances = np.random.default_rng(0).random(tables.mask.shape) * tables.mask
    chances /= chances.sum(-1, keepdims=True)
    exact = [policy_values(tables.member(i), chances[i]) for i in range(20)]
    values = dp.evaluate_policy(getattr(tables, form)(), chances)
    np.testing.assert_allclose(values, np.array(exact, float), rtol=1e-8)


def test_evaluate_policy_takes_functions_and_batches_of_policies():
    mdp = MDP.from_dense(*FOREST, 0.9)
    values = dp.evaluate_policy(mdp, [[0, 0, 0], [1, 1, 1]])
    np.testing.assert_allclose(values, [[26.244, 29.484, 33.484], [0, 1, 2]], atol=1e-4)
    np.testing.assert_allclose(dp.evaluate_policy(mdp, lambda state: 1), [0, 1, 2], atol=1e-4)


def test_jit_and_vmap_agree_with_a_batch():
    discounts = jnp.array([0.5, 0.9, 0.96])
    batch = MDP.from_dense(*FOREST, discounts)
    expected = rljax.solve(batch).values
    np.testing.assert_allclose(jax.vmap(rljax.solve)(batch).values, expected, rtol=1e-5)
    build = jax.vmap(lambda g, p: rljax.solve(MDP.from_dense(p, FOREST[1], g)).values, (0, None))
    np.testing.assert_allclose(jax.jit(build)(discounts, jnp.array(FOREST[0])), expected, rtol=1e-5)


def test_a_member_that_never_ends_is_flagged_alone():
    mdp = MDP.from_dense([[[1.0]]], [[1.0]], [0.5, 1])
    solution = jax.jit(rljax.solve)(mdp)
    assert solution.converged.tolist() == [True, False]
    assert solution.values[0, 0] == pytest.approx(2)
    assert np.isnan(jax.jit(dp.evaluate_policy)(mdp, jnp.array([0]))[1, 0])
    with pytest.raises(rljax.ConvergenceError, match=r"member \[1\]"):
        rljax.solve(mdp)


def test_errors_name_their_cause():
    mdp = MDP.from_dense(*FOREST, 0.96, mask=[[1, 0], [1, 1], [1, 1]])
    with pytest.raises(rljax.ConvergenceError, match="jax_enable_x64"):
        rljax.solve(mdp, tol=1e-9)
    with pytest.raises(rljax.ConvergenceError, match="max_iterations=1"):
        dp.value_iteration(mdp, max_iterations=1)
    with pytest.raises(ValueError, match=r"policy\[0\].*mask"):
        dp.evaluate_policy(mdp, [1, 0, 0])
    with pytest.raises(ValueError, match=r"policy\[2\] is 2"):
        dp.evaluate_policy(mdp, [0, 0, 2])
    with pytest.raises(ValueError, match="tol"):
        rljax.solve(mdp, tol=-1)
    with pytest.raises(TypeError, match="rljax.MDP"):
        rljax.solve("Taxi-v4")


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_operators_contract_towards_their_fixed_points(form, x64):
    tables = random_tables(2, 30)
    mdp = getattr(tables, form)()
    best = np.array([optimal_values(tables.member(i)) for i in range(30)], float)
    policy, noise = dp.greedy_policy(mdp, best), np.random.default_rng(0).normal(size=best.shape)
    np.testing.assert_allclose(dp.bellman_optimality(mdp, best), best, rtol=1e-12)
    np.testing.assert_allclose(dp.bellman_expectation(mdp, policy, best), best, rtol=1e-12)
    distance = abs(dp.bellman_optimality(mdp, best + noise) - best).max(1)
    assert np.all(distance <= tables.discount * abs(noise).max(1) + 1e-8)
    assert np.all(np.isneginf(dp.q_values(mdp, best)) == ~tables.mask)
