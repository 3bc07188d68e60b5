import jax
import numpy as np
import pytest

import rljax
from tests.references import one_state, random_tables, toy_text


def test_updates_by_hand():
    # Q goes 0, 0.5, 0.975, 1.42625; the third step is truncated, and still bootstraps.
    algo = rljax.QLearning(learning_rate=0.5, rollout_length=3)
    assert rljax.train(algo, one_state(), steps=3).state.q_values[0, 0] == pytest.approx(1.42625)


def test_bootstraps_through_the_time_limit_and_not_through_termination():
    endless = rljax.train(rljax.QLearning(), one_state(), steps=5000)
    assert endless.state.q_values[0, 0] == pytest.approx(10, abs=0.01)
    ending = rljax.train(rljax.QLearning(), one_state().replace(terminated=[[[True]]]), steps=5000)
    assert ending.state.q_values[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("name", ["CliffWalking-v1", "Taxi-v4"])
def test_defaults_find_the_optimum(name):
    mdp = toy_text(name)
    best = float(rljax.solve(mdp).values @ mdp.initial)
    for seed in range(100, 104):
        policy = rljax.train(rljax.QLearning(), mdp, steps=1_000_000, seed=seed).policy
        assert rljax.dp.evaluate_policy(mdp, policy) @ mdp.initial == pytest.approx(best, abs=1e-4)


def test_converges_on_a_stochastic_mdp_and_honours_its_mask():
    tables = random_tables(5, 1, discounts=[0.8]).member(0)
    mdp = tables._replace(rewards=tables.rewards / abs(tables.rewards).max()).dense()
    state = rljax.train(rljax.QLearning(exploration=rljax.EpsilonGreedy(1)), mdp, steps=10**6).state
    exact = rljax.dp.q_values(mdp, rljax.solve(mdp).values)
    np.testing.assert_allclose(state.q_values[tables.mask], exact[tables.mask], atol=0.05)
    assert state.visits[~tables.mask].sum() == 0
    assert state.visits.sum() == state.steps == 10**6


def test_counters_are_exact_past_float32_and_refused_past_int32():
    algo, mdp = rljax.QLearning(rollout_length=3), one_state()
    state = algo.init(jax.random.key(0), mdp)
    state = state._replace(
        steps=state.steps + 2**24, estimate=state.estimate._replace(visits=state.visits + 2**24)
    )
    state, _ = rljax.unroll(algo, mdp, state, 1)
    assert state.steps.item() == state.visits.item() == 2**24 + 3
    with pytest.raises(ValueError, match="jax_enable_x64"):
        rljax.train(algo, mdp, steps=2**31)


def test_refuses_continuous_observations():
    with pytest.raises(TypeError, match="QLearning needs discrete observations"):
        rljax.train(rljax.QLearning(), "CartPole-v1", steps=10)
