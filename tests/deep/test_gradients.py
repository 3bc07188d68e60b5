"""The learners' own steps, under plain SGD, against exact gradients."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax.core.distributions import Categorical
from rljax.core.trust_region import fisher_product
from rljax.deep.off_policy import Batch
from rljax.deep.replay_actor_critic import Update
from tests.deep.support import KEY, quick_jit, table, weights

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(3) / 2, (3, 2)), RNG.normal(size=(3, 2))
LOGITS, START, DISCOUNT, HORIZON = RNG.normal(size=(3, 2)), np.array([1.0, 0, 0]), 0.6, 20
ENDS = np.broadcast_to(np.arange(3) == 2, P.shape)


def exact(logits, going_on=P):
    """V, Q and the occupancy, whose mass is 1 / (1 - γ) if nothing terminates."""
    chances = jax.nn.softmax(logits)
    inverse = jnp.linalg.inv(jnp.eye(3) - DISCOUNT * jnp.einsum("sa,sat->st", chances, going_on))
    values = inverse @ (chances * R).sum(1)
    return values, R + DISCOUNT * going_on @ values, START @ inverse


@quick_jit
def exact_gradient(logits, going_on=P):
    return jax.grad(lambda logits: START @ exact(logits, going_on)[0])(logits)


@quick_jit
def actor_step(algo, env, key):
    return weights(algo.step(algo.init(key, env), env)[0].actor.params) - LOGITS


def errors_in_standard_errors(algo, ends):
    mdp = rljax.MDP.from_dense(P, R, DISCOUNT, initial=START, time_limit=HORIZON, terminated=ends)
    steps = HORIZON * np.array([actor_step(algo, mdp, jax.random.key(i)) for i in range(32)])
    gradient, error = exact_gradient(LOGITS, P * ~ends), steps.std(0) / np.sqrt(len(steps))
    assert error.max() < 0.05 * np.abs(gradient).max()
    return np.abs(steps.mean(0) - gradient) / (error + 1e-6)


def plain(kind, **settings):
    return kind(
        **{"discount_weighting": True, "batch_size": 10**6, "critic_epochs": 1} | settings,
        network=table(LOGITS),
        optimizer=optax.sgd,
        learning_rate=1,
        num_envs=500,
        rollout_length=HORIZON,
        max_grad_norm=None,
        normalize_advantages=False,
        normalize_rewards=False,
    )


@pytest.mark.parametrize("baseline", [False, True])
def test_reinforce_is_unbiased_with_any_baseline(baseline):
    wrong = table([[1], [-1], [2]])
    algo = plain(rljax.REINFORCE, whole_episodes=True, baseline=baseline, critic_network=wrong)
    assert errors_in_standard_errors(algo, ENDS).max() < 4


def test_dropping_the_discount_weight_is_biased():
    algo = plain(rljax.REINFORCE, whole_episodes=True, baseline=False, discount_weighting=False)
    assert errors_in_standard_errors(algo, ENDS).max() > 10


@pytest.mark.parametrize("name", ["A2C", "PPO", "QActorCritic"])
def test_an_exact_critic_gives_the_exact_gradient(name):
    values, q_values, _ = map(np.asarray, quick_jit(exact)(LOGITS))
    critic = table(q_values if name == "QActorCritic" else values[:, None])
    options = {"epochs": 1} if name == "PPO" else {}
    algo = plain(getattr(rljax, name), critic_network=critic, gae_lambda=0.5, **options)
    assert errors_in_standard_errors(algo, np.zeros_like(ENDS)).max() < 4


def test_importance_weights_correct_for_the_behaviour():
    rewards, behaviour, target = np.array([[1.0, 0, 3]]), [[1, 0, -1]], jnp.array([[0.0, 0.5, 0.5]])
    bandit = rljax.MDP.from_dense(np.ones((1, 3, 1)), rewards, 0)
    algo = rljax.OffPolicyActorCritic(
        network=table(behaviour),
        critic_network=table(rewards),
        optimizer=optax.sgd,
        learning_rate=1,
        entropy_weight=0,
        max_ratio=None,
        num_envs=20_000,
        rollout_length=1,
        batch_size=40_000,
        warmup_steps=30_000,
    )
    step = quick_jit(lambda state: algo.step(state, bandit))
    state, _ = step(quick_jit(algo.init)(KEY, bandit))
    actor = state.networks.actor
    actor = actor._replace(params=jax.tree.map(lambda _: target, actor.params))
    state, metrics = step(state._replace(networks=state.networks._replace(actor=actor)))
    gradient = jax.grad(lambda logits: (jax.nn.softmax(logits) * rewards).sum())(target)
    np.testing.assert_allclose(weights(state.networks.actor.params) - target, gradient, atol=0.02)
    assert metrics["ratio"] == pytest.approx(1, abs=0.03)


def test_a_compatible_critic_gives_the_gradient_and_its_weights_the_natural_one():
    # Two weights for six actions, so that the critic cannot be exact.
    features, theta = RNG.normal(size=(3, 2, 2)), RNG.normal(size=2)

    @quick_jit
    def gradients(theta):
        _, q_values, occupancy = exact(features @ theta)
        mass = occupancy[:, None] * jax.nn.softmax(features @ theta)
        scores = jax.jacobian(lambda theta: jax.nn.log_softmax(features @ theta))(theta)
        fisher = jnp.einsum("sa,sai,saj->ij", mass, scores, scores)
        fit = jnp.linalg.solve(fisher, jnp.einsum("sa,sai,sa->i", mass, scores, q_values))
        by_state = [
            fisher_product(lambda theta, s=s: Categorical(features[s] @ theta), theta)(fit)
            for s in range(3)
        ]
        return (
            jax.grad(lambda theta: START @ exact(features @ theta)[0])(theta),
            jnp.einsum("sa,sai,sa->i", mass, scores, scores @ fit),
            occupancy @ jnp.stack(by_state),
            jnp.abs(scores @ fit - q_values).max(),
        )

    truth, from_critic, from_fisher, critic_error = gradients(theta)
    assert critic_error > 0.1
    np.testing.assert_allclose(from_critic, truth, rtol=1e-4)
    np.testing.assert_allclose(from_fisher, truth, rtol=1e-4)


def test_the_deterministic_gradient_is_exact_on_lqr(x64):
    a, b, gain, start, discount = 0.9, 0.5, -0.3, 2.0, 0.8

    def value(gain, x):
        return -(1 + gain**2) * x**2 / (1 - discount * (a + b * gain) ** 2)

    class ExactQ(nn.Module):
        def __call__(self, x, u):
            return -(x**2) - u**2 + discount * value(gain, a * x + b * u)

    env = rljax.Env.from_functions(
        lambda key, params: jnp.array([start]),
        lambda key, x, u, params: (a * x + b * u, -jnp.sum(x**2 + u**2), False),
        action_space=rljax.Box(-np.inf, np.inf, (1,)),
    )
    critic = rljax.Direct(ExactQ())
    algo = rljax.DDPG(
        network=table([[gain]]), critic_network=critic, optimizer=optax.sgd, learning_rate=1
    )
    # Q is quadratic, so scaling state t by γ^(t/2) weights it by the discounted occupancy.
    states = start * (np.sqrt(discount) * (a + b * gain)) ** np.arange(60)[:, None]

    @quick_jit
    def step():
        state = algo.init(KEY, env)
        batch = Batch(states, *[None] * 10)
        return Update.of(algo, state, env, None).climb_q(state.networks, batch)[0].actor.params

    change = len(states) * (weights(step())[0, 0] - gain)
    assert change == pytest.approx(float(jax.grad(value)(gain, start)), rel=1e-9)
