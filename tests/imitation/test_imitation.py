import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax import control, imitation
from rljax.core.policies import TabularPolicy
from tests.deep.support import KEY, quick_jit, table, trained, weights

BANDIT = rljax.MDP.from_dense([[[1.0], [1.0]]], [[0.0, 1.0]], discount=0)
STEERED = rljax.Env.from_functions(
    lambda key, params: jnp.ones(1),
    lambda key, x, u, params: (x, u[0], True),
    action_space=rljax.Box(-9, 9, (1,)),
)


def learner(rows, **changes):
    settings = {"num_envs": 256, "rollout_length": 1, "optimizer": optax.sgd, "learning_rate": 0.5}
    return rljax.REINFORCE(**settings | changes, network=table(rows), hidden_sizes=())


def test_cloning_finds_the_maximum_likelihood_gaussian():
    random = np.random.default_rng(0)
    seen = random.normal(size=(200, 1))
    actions = 3 * seen + 0.5 * random.normal(size=(200, 1))
    settings = {"network": table([[0]]), "normalize_observations": False, "batch_size": 200}
    algo = rljax.BehaviorCloning(seen, actions, **settings, learning_rate=0.01, epochs=1000)
    law = trained(algo, STEERED, 1)[1].distribution(jnp.ones(1))
    slope, squares = np.linalg.lstsq(seen, actions)[:2]
    assert law.mean.item() == pytest.approx(slope.item(), abs=0.02)
    assert np.exp(law.log_std.item()) == pytest.approx(np.sqrt(squares.item() / 200), rel=0.02)


def test_rl_starts_from_the_clone_and_keeps_its_exploration():
    inner = learner([[0]], initial_std=0.25)
    algo = rljax.CloningThenRL(
        inner, [[1.0], [2.0]], [[3.0], [6.0]], learning_rate=0.02, updates=300
    )
    law = quick_jit(
        lambda: algo.policy(algo.init(KEY, STEERED), STEERED).distribution(jnp.ones(1))
    )()
    assert (law.mean.item(), np.exp(law.log_std.item())) == pytest.approx((3, 2.25), abs=0.02)


def test_distillation_stops_at_the_edge_of_its_constraint():
    teacher = TabularPolicy(jnp.array([[0.8, 0.2]]))
    # Reward is the chance of the second action, and KL(teacher ‖ [0.5, 0.5]) is this.
    edge = 0.8 * np.log(1.6) + 0.2 * np.log(0.4)
    algo = rljax.Distillation(
        learner([[2, 0]]), [0], teacher, max_distance=edge, multiplier_rate=0.05
    )
    state, _, metrics = trained(algo, BANDIT, 400)
    assert jax.nn.softmax(weights(state.learner.actor_params))[0, 1] == pytest.approx(0.5, abs=0.04)
    assert metrics["teacher_distance"][200:].mean() == pytest.approx(edge, rel=0.05)


def test_demonstrations_leave_out_what_follows_an_episode_and_the_last_state_of_a_plan():
    shown = imitation.demonstrations(rljax.simulate(lambda x: 2 * x, STEERED, episodes=3, length=4))
    assert shown.actions.tolist() == [[2.0]] * 3
    plan = control.Plan(np.arange(6).reshape(2, 3, 1), np.ones((2, 2, 1)), *[None] * 4)
    assert imitation.demonstrations(plan).observations.ravel().tolist() == [0, 1, 3, 4]
    with pytest.raises(TypeError, match="needs more than an observation"):
        rljax.Distillation(rljax.PPO(), *shown[:1], control.MPC(STEERED))


def test_inverse_rl_recovers_the_weights_of_a_soft_expert_and_refuses_a_forbidden_action():
    random, truth = np.random.default_rng(0), np.array([1.0, -2.0, 0.05])
    chances, features = (
        random.dirichlet(np.ones(5), (5, 3)),
        random.normal(size=(5, 3, 3)) * [1, 1, 20],
    )
    mask, values = np.arange(15).reshape(5, 3) != 4, np.zeros(5)
    for _ in range(200):
        q = np.where(mask, features @ truth + 0.8 * chances @ values, -np.inf)
        values = np.logaddexp.reduce(q, axis=1)
    mdp = rljax.MDP.from_dense(chances, np.zeros((5, 3)), 0.8, mask=mask)
    expert = np.exp(q - values[:, None])
    found = imitation.max_causal_entropy(mdp, expert, features, regularization=0, tol=1e-4)
    assert found.weights == pytest.approx(truth, rel=0.01)
    assert found.policy == pytest.approx(expert, abs=0.005)
    with pytest.raises(rljax.ConvergenceError, match="allows the expert's actions"):
        imitation.max_causal_entropy(mdp, imitation.Demonstrations([1], [1]), features)
    with pytest.raises(ValueError, match=r"actions\[0\] is 3"):
        imitation.max_causal_entropy(mdp, imitation.Demonstrations([1], [3]))
