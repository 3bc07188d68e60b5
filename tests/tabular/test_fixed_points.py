"""Learners against exact answers, on random MDPs with masks, with and without termination."""

import re

import jax
import numpy as np
import pytest

import rljax
from rljax import dp
from tests.references import one_state

S, A = 7, 3


def masked_mdp(seed, ending, discount=0.9):
    """All have the same shapes, so each learner compiles once."""
    rng = np.random.default_rng(seed)
    mask = rng.random((S, A)) < 0.8
    mask[np.arange(S), rng.integers(A, size=S)] = True
    chances = rng.dirichlet(np.full(S, 0.5), (S, A))
    rewards = np.where(mask, rng.uniform(-1, 1, (S, A)), 100)
    ends = np.full((S, A, S), ending, float)
    return rljax.MDP.from_dense(chances, rewards, discount, mask=mask, terminated=ends)


def uniform(mdp):
    return np.asarray(mdp.mask / mdp.mask.sum(1, keepdims=True))


def skewed(mdp):
    weights = np.asarray(mdp.mask) * [3.0, 2, 2]
    return weights / weights.sum(1, keepdims=True)


def backed_up(mdp, value_of):
    """The fixed point of Q = r + γ P value_of(Q), in NumPy."""
    going_on = np.asarray(mdp.probabilities * (1 - mdp.terminated), float)
    q, mask = np.zeros((S, A)), np.asarray(mdp.mask)
    for _ in range(300):
        q = np.asarray(mdp.rewards) + float(mdp.discount) * going_on @ value_of(q, mask)
    return q


def best(q, mask):
    return np.where(mask, q, -np.inf).max(1)


def epsilon_soft(q, mask):
    return 0.5 * best(q, mask) + 0.5 * (q * mask).sum(1) / mask.sum(1)


def soft(q, mask):
    return 0.5 * np.log(np.where(mask, np.exp(np.where(mask, q, 0) / 0.5), 0).sum(1))


CONTROL = {
    "QLearning": (rljax.QLearning(), best),
    "DoubleQLearning": (rljax.DoubleQLearning(), best),
    "SoftQLearning": (rljax.SoftQLearning(), soft),
    "DynaQ": (rljax.DynaQ(), best),
    "SARSA": (rljax.SARSA(), epsilon_soft),
    "ExpectedSARSA": (rljax.ExpectedSARSA(), epsilon_soft),
    "NStepSARSA": (rljax.NStepSARSA(), epsilon_soft),
    "NStepSARSA-off": (rljax.NStepSARSA(off_policy=True), best),
    "MonteCarlo": (rljax.MonteCarlo(), epsilon_soft),
    "OffPolicyMonteCarlo": (rljax.OffPolicyMonteCarlo(), best),
    "SemiGradientSARSA": (rljax.SemiGradientSARSA(), epsilon_soft),
    "SemiGradientQLearning": (rljax.SemiGradientQLearning(), best),
}


@pytest.mark.parametrize("name", CONTROL)
@pytest.mark.optimized
def test_control_does_well_by_default_and_approaches_its_own_fixed_point(name):
    algo, value_of = CONTROL[name]
    steps = 300_000 if name == "DynaQ" else 1_000_000
    for seed, ending in [(101, 0), (102, 0.1)]:
        mdp = masked_mdp(seed, ending)
        policy = rljax.train(algo, mdp, steps=steps, seed=seed).policy
        assert dp.regret(mdp, policy) < 0.1 * dp.regret(mdp, uniform(mdp))

    mdp = masked_mdp(103, 0.3)
    # At 0.5, products of importance ratios would have no finite variance.
    epsilon = 0.3 if name == "OffPolicyMonteCarlo" else 0.5
    algo = algo.replace(exploration=rljax.EpsilonGreedy(epsilon))
    algo = algo.replace(temperature=0.5) if value_of is soft else algo
    state = rljax.train(algo, mdp, steps=steps).state
    found, mask = (
        np.asarray(state.params if "Semi" in name else state.q_values),
        np.asarray(mdp.mask),
    )
    np.testing.assert_allclose(found[mask], backed_up(mdp, value_of)[mask], atol=0.12)
    assert not found[~mask].any()


OFF = {"exploration": rljax.UniformRandom()}
PREDICTION = {
    "TD": rljax.TD,
    "TD(3)-off": lambda policy: rljax.TD(policy, n_step=3, **OFF),
    "TDLambda-off": lambda policy: rljax.TDLambda(policy, **OFF),
    "MonteCarlo": rljax.MonteCarlo,
    "OffPolicyMonteCarlo": rljax.OffPolicyMonteCarlo,
    "GradientMonteCarlo": rljax.GradientMonteCarlo,
    "SemiGradientTD-off": lambda policy: rljax.SemiGradientTD(policy, **OFF),
}


@pytest.mark.parametrize("name", PREDICTION)
@pytest.mark.optimized
def test_prediction_approaches_the_policys_value(name):
    for seed, ending in [(104, 0), (105, 0.1)]:
        mdp = masked_mdp(seed, ending)
        state = rljax.train(PREDICTION[name](skewed(mdp)), mdp, steps=500_000).state
        found = state.params[:, 0] if "Gradient" in name else state.values
        np.testing.assert_allclose(found, dp.evaluate_policy(mdp, skewed(mdp)), atol=0.15)


def test_exploring_starts_reach_states_that_the_start_law_never_does():
    mdp = masked_mdp(106, 1.0).replace(initial=np.eye(S)[0])
    state = rljax.train(rljax.MonteCarlo(exploring_starts=True), mdp, steps=5000).state
    np.testing.assert_allclose(state.q_values, np.where(mdp.mask, mdp.rewards, 0), atol=1e-5)


def test_dyna_stays_right_when_its_model_is_full():
    mdp = masked_mdp(103, 0.3)
    algo = rljax.DynaQ(3, model_size=150, exploration=rljax.UniformRandom())
    state, mask = rljax.train(algo, mdp, steps=500_000).state, np.asarray(mdp.mask)
    assert state.memory.used == 150
    assert (state.memory.latest < 0).any()
    np.testing.assert_allclose(state.q_values[mask], backed_up(mdp, best)[mask], atol=0.1)


@pytest.mark.parametrize("algo", [rljax.SARSA(), rljax.NStepSARSA(2), rljax.TDLambda()], ids=type)
def test_a_time_limit_is_not_an_end(algo):
    state = rljax.train(algo, one_state(), steps=20_000).state
    assert state.estimate.entries.item() == pytest.approx(10, abs=0.02)


def test_the_history_holds_the_exact_regret_or_error():
    mdp = masked_mdp(107, 0.1)
    run = rljax.train(rljax.QLearning(exact_metrics=True, rollout_length=10), mdp, steps=30)
    assert run.history["regret"][-1] == pytest.approx(float(dp.regret(mdp, run.policy)), abs=1e-4)
    assert run.history["regret"][-1] > 0.1
    run = rljax.train(rljax.TD(exact_metrics=True), mdp, steps=2000)
    errors = run.state.values - dp.evaluate_policy(mdp, uniform(mdp))
    assert run.history["value_error"][-1] == pytest.approx(
        float(np.sqrt(np.mean(errors**2))), rel=1e-3
    )


def test_a_problem_with_no_exact_answer_does_not_mark_a_sound_run_as_diverged():
    algo = rljax.QLearning(exact_metrics=True, rollout_length=10)
    run = rljax.train(algo, masked_mdp(107, 0, discount=1), steps=30)
    assert not run.diverged
    assert np.isposinf(run.history["regret"]).all()


@pytest.mark.parametrize(
    "algo",
    [
        rljax.QLearning(),
        rljax.SARSA(),
        rljax.DoubleQLearning(),
        rljax.MonteCarlo(),
        rljax.TDLambda(),
        rljax.DynaQ(),
        rljax.SemiGradientQLearning(),
    ],
    ids=type,
)
@pytest.mark.optimized
def test_no_table_is_copied(algo):
    mdp = rljax.MDP.from_sparse(
        np.zeros((5003, 4, 2), int), np.full((5003, 4, 2), 0.5), np.ones((5003, 4))
    )
    state = jax.eval_shape(algo.init, jax.random.key(0), mdp)
    text = jax.jit(algo.step, donate_argnums=0).lower(state, mdp).compile().as_text()
    assert not re.search(r"\[(5003|\d{5,})[\d,]*\]\S* copy\(", text)


def test_bad_settings_name_their_cause():
    with pytest.raises(TypeError, match="exploration cannot be 0.1"):
        rljax.SARSA(exploration=0.1)
    with pytest.raises(TypeError, match="not the class"):
        rljax.SARSA(exploration=rljax.Boltzmann)
    with pytest.raises(ValueError, match="every action that target_policy may take"):
        rljax.OffPolicyMonteCarlo([[0.5, 0.5]], exploration=[0])
    with pytest.raises(ValueError, match="OffPolicyMonteCarlo"):
        rljax.MonteCarlo([0], exploration=rljax.Greedy())
    with pytest.raises(ValueError, match=r"must be integer actions \[..., 7\]"):
        rljax.train(rljax.TD([0, 1]), masked_mdp(0, 0), steps=1)
    with pytest.raises(TypeError, match="needs an rljax.MDP"):
        rljax.train(rljax.SARSA(exact_metrics=True), "FrozenLake-misc", steps=1)
    with pytest.raises(ValueError, match="pass them as target_policy"):
        rljax.TD(exploration=[0, 1])
    with pytest.raises(ValueError, match="prediction counts states"):
        rljax.SemiGradientTD(exploration=rljax.UCB())
