import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax.search import ExpectimaxPolicy, MCTSPolicy, dijkstra, expectimax, mcts, subtree

STATES = jnp.arange(16)


def random_mdp(outcomes, discount=0.6):
    random = np.random.default_rng(outcomes)
    mask = (random.random((16, 3)) < 0.7) | (np.arange(3) == random.integers(3, size=(16, 1)))
    return rljax.MDP.from_sparse(
        random.integers(16, size=(16, 3, 2)),
        random.dirichlet([1, 1], (16, 3)) if outcomes == 2 else np.tile([1, 0], (16, 3, 1)),
        random.random((16, 3)),
        discount,
        mask=mask,
        terminated=random.random((16, 3, 2)) < 0.1,
    )


def as_env(mdp):
    """The same problem as a simulator, whose ends lead to a state that would pay dearly."""

    def step(key, state, action, params):
        step = mdp.step(state, action, key)
        reached = jnp.where(step.terminated, -1, step.info["final_observation"])
        return reached, jnp.where(state < 0, jnp.nan, step.reward), step.terminated

    return rljax.Env.from_functions(
        lambda key, params: jnp.int32(0),
        step,
        action_space=3,
        action_mask=lambda state, params: mdp.action_mask(state),
        discount=mdp.discount,
    )


def optimal(mdp):
    """Q*, by value iteration in NumPy."""
    mdp, values = jax.device_get(mdp), np.zeros(16)
    for _ in range(500):
        ahead = (mdp.probabilities * ~mdp.terminated * values[mdp.successors]).sum(0).T
        q_values = np.where(mdp.mask, mdp.rewards + mdp.discount * ahead, -np.inf)
        values = q_values.max(1)
    return q_values


@pytest.mark.parametrize(("backup", "n", "error"), [("mean", 10_000, 0.1), ("max", 5000, 0.02)])
def test_mcts_approaches_the_optimal_values(backup, n, error):
    @jax.jit
    def search(mdp):
        return jax.vmap(lambda s: mcts(mdp, s, s, simulations=n, backup=backup)[:3])(STATES)

    for mdp in (random_mdp(1), random_mdp(2)):
        exact, (actions, q_values, visits) = optimal(mdp), search(mdp)
        assert (exact.max(1) - exact[STATES, actions]).max() < 0.03
        assert abs(q_values[STATES, actions] - exact.max(1)).mean() < error
        # A forbidden action at any depth would earn NaN.
        np.testing.assert_array_equal(np.isfinite(q_values), mdp.mask)
        assert np.all(visits.sum(1) == n)
    assert "xla_cpu_small_call" in search.lower(mdp).as_text()


def test_exact_leaf_values_and_a_prior(precision):
    mdp = random_mdp(1, 0.95)
    exact = optimal(mdp)
    options = {"value": exact.max(1), "prior": np.ones((16, 3))}
    for state in range(16):
        found = mcts(mdp, 0, state, **options)
        np.testing.assert_allclose(found.q_values, exact[state], rtol=1e-3)
    leaning = mcts(
        mdp, 0, 0, **options | {"prior": np.tile([0, 0, 1], (16, 1)), "exploration": 1e6}
    )
    assert leaning.visits[2] == (512 if mdp.mask[0, 2] else 0)


def test_searches_of_a_random_simulator_respect_masks_and_ends():
    mdp = random_mdp(2)
    env, exact = as_env(mdp), rljax.dp.finite_horizon(mdp, 2).values[0]
    state = env.reset(0)[1]
    table = expectimax(mdp, 0, depth=2)
    assert table.q_values.max() == pytest.approx(float(exact[0]))
    sampled = expectimax(env, state, depth=2, samples=200)
    np.testing.assert_allclose(sampled.q_values, table.q_values, atol=0.04)
    found = mcts(env, 0, state, simulations=5000, max_depth=2, backup="max")
    assert found.q_values[found.action] == pytest.approx(float(exact[0]), abs=0.03)
    assert found.tree.states.value.min() >= 0 and found.tree.size <= 7
    with pytest.raises(TypeError, match="pass samples="):
        expectimax(env, state, depth=2)


def test_the_tree_deepens_though_outcomes_never_repeat():
    def step(key, x, action, params):
        return (
            x + action + 0.01 * jax.random.normal(key),
            jnp.where(x > 1.5, 1.0, 0) - 0.1 * action,
            False,
        )

    env = rljax.Env.from_functions(lambda *_: 0.0, step, action_space=2, discount=1)
    found = mcts(env, 0, env.reset(0)[1], simulations=4000, max_depth=3, backup="max")
    assert found.depth > 2.5 and found.action == 1
    assert found.q_values[1] == pytest.approx(0.8, abs=0.1)


def test_a_subtree_keeps_its_statistics():
    mdp = random_mdp(2).replace(terminated=np.zeros((16, 3, 2), bool))
    first = mcts(mdp, 0, 0, simulations=200)
    outcomes = set(mdp.successors[:, first.action, 0].tolist())
    kept = [subtree(first, first.action, state) for state in outcomes]
    assert sum(tree.size for tree in kept) == first.visits[first.action]
    for state, tree in zip(outcomes, kept, strict=True):
        again = mcts(mdp, 1, state, simulations=50, tree=tree)
        assert again.visits.sum() == tree.size - 1 + 50
        grown = jax.device_get(again.tree)
        # Each node was reached once for itself, and once for each visit of its actions.
        visits, nodes = grown.statistics[:, 0].sum(1), np.arange(1, grown.size)
        below = np.bincount(grown.parents[nodes], 1 + visits[nodes], len(visits))
        np.testing.assert_array_equal(below, visits)
    assert mcts(mdp, 1, (state + 1) % 16, simulations=50, tree=tree).visits.sum() == 50


def test_the_mcts_policy_balances_a_pole():
    env = rljax.make("CartPole-v1", time_limit=100)
    assert rljax.evaluate(MCTSPolicy(env, simulations=64), env, episodes=2).min() == 100


def test_the_expectimax_policy_is_optimal():
    mdp = random_mdp(2, 0.9).replace(time_limit=20)
    paths = jax.device_get(rljax.simulate(ExpectimaxPolicy(mdp, 99), mdp, episodes=8))
    best = optimal(mdp).argmax(1)[paths.observations]
    np.testing.assert_array_equal(paths.actions[paths.valid], best[paths.valid])


def counting_game():
    """Reach exactly 10 from 1, by adding 1 at a cost of 2 or by doubling at a cost of 3."""

    def step(key, n, action, params):
        n = jnp.where(action == 0, n + 1, 2 * n)
        return n, -2.0 - action, n == 10

    mask = {"action_mask": lambda n, params: jnp.array([True, n <= 5])}
    return rljax.Env.from_functions(lambda *_: 1, step, action_space=2, discount=1, **mask)


def test_exhaustive_search_and_dijkstra_agree_on_a_simulator():
    env = counting_game()
    state = env.reset(0)[1]
    assert expectimax(env, state).q_values.tolist() == [-10, -11]
    route = dijkstra(env, state)
    assert (route.cost, route.states.value.tolist()) == (10, [1, 2, 4, 5])
    assert rljax.evaluate(route, env, episodes=1) == -10
    with pytest.raises(rljax.ConvergenceError, match="max_steps=5"):
        expectimax(env, state, max_steps=5)


def test_dijkstra_walks_the_cliff_and_refuses_what_it_cannot_solve():
    assert dijkstra(rljax.MDP.from_gymnasium(gymnasium.make("CliffWalking-v1")), 36).cost == 13
    with pytest.raises(ValueError, match="several outcomes"):
        dijkstra(random_mdp(2), 0)
    with pytest.raises(ValueError, match="pays a reward"):
        dijkstra(random_mdp(1), 0)
    with pytest.raises(ValueError, match="cannot end"):
        dijkstra(rljax.MDP.from_dense([[[1.0]]], [[-1.0]]), 0)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="states run from 0 to 15"):
        mcts(random_mdp(1), 0, 16)
    with pytest.raises(ValueError, match="not logits"):
        mcts(random_mdp(1), 0, 0, prior=-np.ones((16, 3)))
    with pytest.raises(ValueError, match="must be finite"):
        expectimax(random_mdp(1), 0, value=np.full(16, np.nan))
    with pytest.raises(TypeError, match="not from an observation"):
        mcts(rljax.make("CartPole-v1"), 0, np.zeros(4))
    with pytest.raises(TypeError, match="rljax.control"):
        MCTSPolicy(rljax.make("Pendulum-v1"))
