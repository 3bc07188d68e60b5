"""The agents on problems whose optimum is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import control, models
from rljax.core.episodes import episode_paths
from rljax.core.policies import FunctionPolicy
from rljax.model_based import ModelPolicy
from tests.deep.support import KEY, quick_jit, table, trained

# With one stage, it is a global linear model with a quadratic reward.
EXACT = {"model": models.LocalLinear(1, window=1000), "termination": None, "buffer_size": 100}
# x' = x + u at a cost of x² + u², whose best gain is -0.618.
GAIN = (1 - 5**0.5) / 2


def line(time_limit=10):
    return rljax.Env.from_functions(
        lambda key, params: jax.random.uniform(key, (1,), minval=-1),
        lambda key, x, u, params: (x + u, -x @ x - u @ u, False),
        action_space=rljax.Box(-1, 1, (1,)),
        discount=1,
        time_limit=time_limit,
    )


@quick_jit
def first_action(policy, observation):
    return policy.act(policy.reset(KEY), KEY, observation, None)[0]


def test_learning_once_gives_the_lqr_law_and_then_keeps_its_model():
    algo = rljax.LearnedMPC(control.ilqr, **EXACT, rollout_length=30, warmup_steps=30, refit=False)
    state, policy, _ = trained(algo, line(), 2)
    assert first_action(policy, jnp.array([0.5])).item() == pytest.approx(GAIN / 2, abs=0.01)
    seen, actions = map(np.asarray, state.replay.items[:2])
    assert state.weights.states.mean.item() == pytest.approx(seen[:30].mean(), abs=1e-5)
    assert np.std(actions[:30]) > 0.4
    assert np.std(actions[30:60] - np.clip(GAIN * seen[30:60], -1, 1)) == pytest.approx(
        0.1, abs=0.04
    )


def test_guided_policy_search_reaches_lqr_in_steps_that_keep_to_the_constraint():
    algo = rljax.GuidedPolicySearch(
        model=models.LocalLinear(6),
        termination=None,
        constraint="kl",
        max_distance=0.05,
        num_envs=4,
        samples=8,
        rollout_length=6,
        search_steps=7,
        network=table([[0]]),
        normalize_observations=False,
        learning_rate=0.01,
        epochs=40,
    )
    _, policy, metrics = trained(algo, line(), 12)
    assert 0.035 < metrics["local_distance"][0] <= 0.05
    assert metrics["local_distance"].max() <= 0.05
    assert first_action(policy, jnp.ones(1)).item() == pytest.approx(GAIN, abs=0.03)


def test_search_in_a_learned_model_finds_a_reward_that_comes_late():
    # Going right costs 1 at once, and gains 2 on every later step.
    env = rljax.Env.from_functions(
        lambda key, params: jnp.zeros(1),
        lambda key, x, right, params: (x + right, 2 * x[0] - right, False),
        action_space=2,
        time_limit=4,
    )
    sizes = {"num_envs": 4, "rollout_length": 8, "max_depth": 3, "simulations": 16}
    algo = rljax.GuidedTreeSearch(**EXACT, **sizes, hidden_sizes=(), learning_rate=0.1)
    _, policy, _ = trained(algo, env, 3)
    assert (policy.distribution(jnp.arange(3.0)[:, None]).probabilities()[:, 1] > 0.6).all()


@pytest.mark.parametrize(
    "algo",
    [
        rljax.WorldModel(**EXACT, rollout_length=50, horizon=6, generations=40, population=16),
        rljax.Dreamer(
            rljax.AnalyticPolicyGradient(
                network=table(
                    [
                        [
                            0,
                        ],
                        [0],
                    ]
                ),
                num_envs=8,
                rollout_length=6,
                learning_rate=0.02,
            ),
            **EXACT,
            rollout_length=50,
            horizon=6,
            iterations=100,
        ),
    ],
    ids=["WorldModel", "Dreamer"],
)
def test_a_controller_that_only_imagines_finds_the_lqr_law(algo):
    _, policy, _ = trained(algo, line(), 1)
    assert first_action(policy, jnp.array([0.5])).item() == pytest.approx(GAIN / 2, abs=0.05)


def test_a_controller_sees_in_reality_what_it_would_see_in_the_model():
    """The model, with its memory left out of the observation, plays the part of reality."""
    blank = models.LearnedModel(
        models.RecurrentModel(2, hidden_sizes=()), None, None, line().action_space
    )
    controller = FunctionPolicy(
        jax.tree_util.Partial(lambda seen: jnp.sin(seen[1:2] + seen[2:] + 1))
    )

    @quick_jit
    def both():
        learned = blank.init(KEY, 1)
        dream = learned.as_env([[0.3]], time_limit=4, stochastic=False)
        paths = episode_paths(dream, controller, KEY, 1, 4)
        policy = ModelPolicy(learned, controller)

        def act(memory, observation):
            return policy.act(memory, KEY, observation, None)[::-1]

        return paths.actions[0], jax.lax.scan(act, policy.reset(KEY), paths.observations[0, :, :1])[
            1
        ]

    imagined, real = map(np.asarray, both())
    assert np.ptp(imagined) > 0.01
    assert real == pytest.approx(imagined, abs=1e-5)


@pytest.mark.parametrize(
    ("algo", "name", "message"),
    [
        (rljax.LearnedMPC(), "FrozenLake-misc", "these are discrete"),
        (rljax.LearnedMPC(control.cem), "CartPole-v1", "must be search.mcts"),
        (rljax.LearnedMPC(model=models.MLPModel), "CartPole-v1", "must be an instance"),
        (rljax.GuidedPolicySearch(), "CartPole-v1", "Use GuidedTreeSearch"),
        (rljax.GuidedTreeSearch(), "Pendulum-v1", "Use GuidedPolicySearch"),
    ],
)
def test_a_poor_fit_is_refused(algo, name, message):
    with pytest.raises(TypeError, match=message):
        jax.eval_shape(lambda: algo.init(KEY, rljax.make(name)))
