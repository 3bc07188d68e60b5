"""Each update by hand, on a corridor 0 → 1 → 2 → end whose steps pay 1, 2 and 4, at γ = 0.5."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax

FIRST, HALVES = [0, 0, 0], np.full((3, 2), 0.5)
Q = np.array([[8.0, 2], [4, 6], [10, 2]])
V = np.array([8.0, 4, 10])


def corridor(successors=(1, 2, 0), time_limit=10):
    """Both actions do the same."""
    ends = np.zeros((3, 2, 1), bool)
    ends[2] = True
    return rljax.MDP.from_sparse(
        np.tile(np.array(successors)[:, None, None], (1, 2, 1)),
        np.ones((3, 2, 1)),
        np.tile([[1.0], [2], [4]], 2),
        0.5,
        terminated=ends,
        initial=[1, 0, 0],
        time_limit=time_limit,
    )


def after_three_steps(algo, start, mdp=None, seed=0):
    algo, mdp = algo.replace(rollout_length=3), mdp or corridor()
    state = algo.init(jax.random.key(seed), mdp)
    field = state.estimate._fields[0]
    start = jnp.asarray(start, float).reshape(state.estimate[0].shape)
    state = state._replace(estimate=state.estimate._replace(**{field: start}))
    return np.asarray(rljax.unroll(algo, mdp, state, 1)[0].estimate[0])


def soft(row):
    return 2 * np.log(np.exp(np.array(row) / 2).sum())


ACTING = {"exploration": FIRST, "learning_rate": 0.5}
TARGETS = {
    "QLearning": (rljax.QLearning(**ACTING), [1 + 3, 2 + 5, 4]),
    "SARSA": (rljax.SARSA(**ACTING), [1 + 2, 2 + 5, 4]),
    "Soft": (rljax.SoftQLearning(2, **ACTING), [1 + soft(Q[1]) / 2, 2 + soft(Q[2]) / 2, 4]),
    "NStep": (rljax.NStepSARSA(2, **ACTING), [1 + 1 + 2.5, 2 + 2, 4]),
    # Action 0 is not greedy in state 1, so the first step's ratio is 0.
    "NStep-off": (rljax.NStepSARSA(2, True, **ACTING), [8, 2 + 2, 4]),
    "MonteCarlo": (rljax.MonteCarlo(**ACTING), [3, 4, 4]),
    "SemiGradientSARSA": (rljax.SemiGradientSARSA(**ACTING), [1 + 2, 2 + 5, 4]),
    "SemiGradientQ": (rljax.SemiGradientQLearning(features=np.eye(3), **ACTING), [4, 7, 4]),
}


@pytest.mark.parametrize("name", TARGETS)
def test_control_moves_halfway_to_its_target(name):
    algo, targets = TARGETS[name]
    expected = np.column_stack([(Q[:, 0] + targets) / 2, Q[:, 1]])
    np.testing.assert_allclose(after_three_steps(algo, Q), expected, rtol=1e-6)


RATE = {"learning_rate": 0.5}
PREDICTIONS = {
    "TD(0)": (rljax.TD(**RATE), [5.5, 5.5, 7]),
    "TD(2)": (rljax.TD(n_step=2, **RATE), [6.25, 4, 7]),
    # The errors are -5, 3 and -6, and γ λ = 0.25.
    "TD(λ)": (rljax.TDLambda(td_lambda=0.5, **RATE), [8 - 2.5 + 0.375 - 0.1875, 5.5 - 0.75, 7]),
    "MonteCarlo": (rljax.MonteCarlo(HALVES), [3, 4, 4]),
    "GradientMonteCarlo": (rljax.GradientMonteCarlo(**RATE), [5.5, 4, 7]),
    "SemiGradientTD(2)": (rljax.SemiGradientTD(n_step=2, **RATE), [6.25, 4, 7]),
}


@pytest.mark.parametrize("name", PREDICTIONS)
def test_prediction(name):
    algo, expected = PREDICTIONS[name]
    np.testing.assert_allclose(after_three_steps(algo, V).ravel(), expected, rtol=1e-6)


def test_expected_sarsa_averages_over_its_own_policy():
    algo = rljax.ExpectedSARSA(exploration=rljax.EpsilonGreedy(0.5), learning_rate=1)
    q = after_three_steps(algo, Q)
    np.testing.assert_allclose(q[q != Q], [1 + 5.5 / 2, 2 + 8 / 2, 4])


def test_double_q_chooses_by_one_table_and_values_by_the_other():
    pair, moved = np.stack([Q, Q[:, ::-1] + 1], 1), set()
    for seed in range(8):
        after = after_three_steps(rljax.DoubleQLearning(**ACTING), pair, seed=seed)[0, :, 0]
        moved.add(tuple(after.tolist()))
    # In state 1 the first table is [4, 6] and the second [7, 5].
    assert moved == {((8 + 1 + 5 / 2) / 2, 3), (8, (3 + 1 + 4 / 2) / 2)}


def test_monte_carlo_counts_first_visits_once_and_bootstraps_a_cut_episode():
    loop = corridor(successors=(0, 2, 0), time_limit=3)
    # Staying in state 0, whose value is 8, the returns are 2.75, 3.5 and 5.
    first = after_three_steps(rljax.MonteCarlo(HALVES), V, loop)
    every = after_three_steps(rljax.MonteCarlo(HALVES, first_visit=False), V, loop)
    np.testing.assert_allclose([first[0], every[0]], [2.75, 3.75])


def test_importance_ratios_start_at_the_step_for_v_and_after_it_for_q():
    target, behaviour = (
        np.array([[1, 0], [0.5, 0.5], [0.25, 0.75]]),
        np.tile([1 - 1e-7, 1e-7], (3, 1)),
    )
    algo = rljax.OffPolicyMonteCarlo(target, weighted=False, exploration=behaviour)
    np.testing.assert_allclose(after_three_steps(algo, V), [3 / 8, 4 / 8, 4 / 4], rtol=1e-5)
    # Action 0 is greedy in state 2 alone of the later states.
    q = after_three_steps(rljax.OffPolicyMonteCarlo(exploration=FIRST), Q)
    np.testing.assert_allclose(q[:, 0], [8, 4, 4])


def test_semi_gradient_td_adds_the_features_and_stops_at_termination():
    algo = rljax.SemiGradientTD(features=[[1, 0], [1, 1], [0, 2]], learning_rate=0.5)
    # The errors are 1, 2 - 0.5 = 1.5, and 4 - 1.5 = 2.5.
    np.testing.assert_allclose(after_three_steps(algo, [0, 0]).ravel(), [1.25, 3.25])


def test_a_count_bonus_joins_the_reward():
    mdp = rljax.MDP.from_dense([[[1.0]]], [[0.0]], 0)
    algo = rljax.QLearning(exploration=rljax.UCB(2, "reward"), learning_rate=1)
    assert after_three_steps(algo, [0], mdp) == pytest.approx(2 * np.sqrt(np.log(3) / 3))


def test_dyna_plans_on_what_it_has_seen():
    algo = rljax.DynaQ(200, **ACTING)
    np.testing.assert_allclose(after_three_steps(algo, 0 * Q)[:, 0], [3, 4, 4], atol=1e-5)


def test_a_forbidden_action_takes_no_mass_from_the_soft_policy():
    env = rljax.Env.from_functions(
        lambda key, params: jnp.int32(0),
        lambda key, state, action, params: (state, -20.0 - 10 * (action == 1), True),
        action_space=3,
        observation_space=1,
        action_mask=lambda state, params: jnp.array([False, True, True]),
    )
    algo = rljax.SoftQLearning(rollout_length=10)
    state = rljax.unroll(algo, env, algo.init(jax.random.key(0), env), 1)[0]
    assert algo.policy(state, env)(0, state.episode.env_state) == 2


def test_replace_chooses_monte_carlos_defaults_as_the_constructor_does():
    starts, policy = {"exploring_starts": True}, {"target_policy": lambda state: 0}
    assert rljax.MonteCarlo().replace(**starts).exploration == rljax.Greedy()
    for kind in (rljax.MonteCarlo, rljax.OffPolicyMonteCarlo):
        replaced, built = kind().replace(first_visit=True).replace(**policy), kind(**policy)
        assert replaced.exploration == built.exploration
        assert replaced.learning_rate == built.learning_rate
    chosen = rljax.EpsilonGreedy(0.1)
    assert rljax.MonteCarlo(exploration=chosen).replace(**starts).exploration == chosen
