"""Single updates by hand, exploration, inputs of every kind, and the seam for other methods."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax.core.rollout import rollout, start_episodes
from rljax.deep.exploration import Correlated, Explorer
from tests.deep.support import KEY, quick_jit, table, trained, weights

BANDIT = rljax.MDP.from_dense(np.ones((1, 2, 1)), [[1.0, 0.0]], 0.5)
ONE_UPDATE = {"num_envs": 1, "rollout_length": 1, "batch_size": 1, "warmup_steps": 0}
ONE_UPDATE |= {"optimizer": optax.sgd, "buffer_size": 4}


def still(observation, space, **options):
    """Observes the same thing for ever, and pays 1."""
    return rljax.Env.from_functions(
        lambda key, params: observation,
        lambda key, state, action, params: (state, 1.0, False),
        action_space=space,
        **options,
    )


def filled(tree, values):
    return jax.tree.map(lambda x: jnp.full_like(x, jnp.asarray(values)), tree)


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 2 / 2), (False, 1 + 5 / 2)])
def test_dqn_takes_its_target_from_the_delayed_copy(double, target):
    greedy = rljax.EpsilonGreedy(0)
    algo = rljax.DQN(
        **ONE_UPDATE, network=table([[1, 0]]), exploration=greedy, learning_rate=0.5, double=double
    )

    @quick_jit
    def step():
        state = algo.init(KEY, BANDIT)
        delayed = filled(state.networks.target_critic, [2, 5])
        state = state._replace(networks=state.networks._replace(target_critic=delayed))
        return algo.step(state, BANDIT)[0].networks

    networks = step()
    np.testing.assert_allclose(weights(networks.critic.params), [[target, 0]])
    np.testing.assert_array_equal(weights(networks.target_critic), [[2, 5]])


def test_the_target_period_counts_environment_steps():
    sizes = {"num_envs": 4, "rollout_length": 5, "updates_per_step": 3, "warmup_steps": 0}
    algo = rljax.DQN(**sizes, network=table([[1, 0]]), target_period=10)
    state, _, metrics = trained(algo, BANDIT, 2)
    assert (state.steps, state.networks.updates) == (40, 30)
    assert 15 * metrics["target_syncs"].sum() == pytest.approx(4)


class Level(nn.Module):
    @nn.compact
    def __call__(self, observation, action):
        return self.param("level", lambda _: jnp.zeros(())) + action


def test_td3_takes_the_lower_critic_and_delays_the_actor():
    env = still(jnp.ones(1), rljax.Box(-1, 1, (1,)), discount=0.5)
    networks = {"network": table([[0]]), "critic_network": rljax.Direct(Level())}
    quiet = {"exploration": rljax.GaussianNoise(0), "target_noise": 1, "target_noise_clip": 0}
    rates = {"learning_rate": 0.1, "critic_learning_rate": 0.5, "target_rate": 0.5}
    algo = rljax.TD3(**ONE_UPDATE, **networks, **quiet, **rates)
    state = quick_jit(algo.init)(KEY, env)
    delayed = tuple(map(filled, state.networks.target_critic, [6, 4]))
    state = state._replace(networks=state.networks._replace(target_critic=delayed))
    step = quick_jit(lambda state: algo.step(state, env)[0])

    first, second = step(state).networks, step(step(state)).networks
    np.testing.assert_allclose(jax.tree.leaves(first.critic.params), [3, 3])
    assert weights(first.actor.params) == 0
    np.testing.assert_allclose(weights(second.actor.params), 0.1)
    np.testing.assert_allclose(weights(second.target_actor), 0.05)
    np.testing.assert_allclose(jax.tree.leaves(second.target_critic), [4.5, 3.5])


def test_sac_meets_its_target_entropy():
    env = rljax.Env.from_functions(
        lambda key, params: jnp.ones(1),
        lambda key, state, action, params: (state, -jnp.sum(action**2), True),
        action_space=rljax.Box(-1, 1, (2,)),
    )
    rates = {"learning_rate": 0.01, "critic_learning_rate": 0.01, "temperature_learning_rate": 0.02}
    algo = rljax.SAC(**rates, target_entropy=0.1, hidden_sizes=(16,), batch_size=16, warmup_steps=0)
    assert trained(algo, env, 150)[2]["entropy"][-40:].mean() == pytest.approx(0.2, abs=0.1)


def test_ppo_stops_at_the_clip_and_the_gradient_norm_is_capped():
    networks = {"network": table([[0, 0]]), "critic_network": table([[0]])}
    algo = rljax.PPO(
        **networks, optimizer=optax.sgd, epochs=200, rollout_length=8, gae_lambda=0, learning_rate=1
    ).replace(max_grad_norm=0.01)
    chance = jax.nn.softmax(weights(trained(algo, BANDIT, 1)[0].actor.params))[0, 0]
    assert chance == pytest.approx(0.5 * 1.2, abs=0.005)
    moved = weights(trained(algo.replace(max_grad_norm=1e-4), BANDIT, 1)[0].actor.params)
    assert np.linalg.norm(moved) == pytest.approx(200 * 1e-4, rel=1e-3)


def actions_under(behaviour_of, algo, env):
    """[100 steps, 200 environments, ...]"""

    @quick_jit
    def run():
        behaviour = behaviour_of(algo.policy(algo.init(KEY, env), env))
        episodes = start_episodes(env, KEY, 200, behaviour)
        return rollout(env, behaviour, episodes, KEY, 100)[1].action

    return np.asarray(run())


def correlation(x, y):
    return np.corrcoef(x.ravel(), y.ravel())[0, 1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(rljax.GaussianNoise(0.1), 0), (rljax.OrnsteinUhlenbeckNoise(0.1, 0.2), 0.8)],
)
def test_action_noise_is_scaled_by_dimension_and_drawn_by_environment(rule, expected):
    env = still(jnp.ones(1), rljax.Box([2, -100], [6, 100]))
    algo = rljax.DDPG(network=table([[0, 0]]))
    actions = actions_under(lambda policy: Explorer(policy, rule, 0, False), algo, env)[20:]
    noise = (actions - [4, 0]) / [2, 100]
    np.testing.assert_allclose(noise.mean((0, 1)), 0, atol=0.01)
    np.testing.assert_allclose(noise.std(1).mean(0), 0.1, rtol=0.05)
    assert correlation(noise[1:], noise[:-1]) == pytest.approx(expected, abs=0.03)


def test_parameter_noise_lasts_an_episode():
    env, rule = still(jnp.ones(1), rljax.Box(-1, 1, ()), time_limit=50), rljax.ParameterNoise()
    algo = rljax.DDPG(network=table([[0]]))
    actions = actions_under(lambda policy: Explorer(policy, rule, 0, False, 0.1), algo, env)
    assert (actions[:50] == actions[0]).all()
    assert actions[0].std() == pytest.approx(0.1, rel=0.2)
    assert abs(correlation(actions[0], actions[50])) < 0.2


def test_parameter_noise_adapts_to_its_distance():
    rule = rljax.ParameterNoise(distance=0.25, adaptation=1.05)
    sizes = ONE_UPDATE | {"num_envs": 200, "buffer_size": 200, "learning_rate": 0}
    algo = rljax.DQN(**sizes, network=table([[1, 0]]), exploration=rule)
    state, _, _ = trained(algo, BANDIT.replace(time_limit=1), 150)
    # The second action wins with chance 0.25 when 1 / (√2 σ) is the normal's upper quartile.
    assert state.weight_std == pytest.approx(1 / (np.sqrt(2) * 0.6745), rel=0.2)


def test_correlated_noise_keeps_its_law():
    env = still(jnp.ones(1), rljax.Box(2, 6, ()))
    algo = rljax.PPO(network=table([[0]]), critic_network=table([[0]]), initial_std=0.25)
    actions = actions_under(lambda policy: Correlated(policy, 0.8), algo, env)
    np.testing.assert_allclose([actions.mean(), actions.std()], [4, 0.5], atol=0.03)
    assert actions[0].std() == pytest.approx(0.5, abs=0.07)
    assert correlation(actions[2:], actions[:-2]) == pytest.approx(0.64, abs=0.04)


@pytest.mark.parametrize("kind", [rljax.A2C, rljax.TRPO])
def test_a_starting_policy_and_a_penalty(kind):
    algo = kind(network=table([[0, 0]]), critic_network=table([[0]]), rollout_length=4)

    def towards_the_worse_action(policy, batch):
        return -100 * policy.distribution(batch.observation, batch.action_mask).log_prob(1)

    @quick_jit
    def run():
        fresh = algo.policy(algo.init(KEY, BANDIT), BANDIT)
        state = algo.init(KEY, BANDIT, fresh.replace(params=filled(fresh.params, [1, 0])))
        return state.actor.params, algo.step(state, BANDIT, towards_the_worse_action)[
            0
        ].actor.params

    before, after = map(weights, run())
    np.testing.assert_array_equal(before, [[1, 0]])
    assert after[0, 0] - after[0, 1] < 1


def test_images_and_integers_in_a_dict_with_the_users_network(precision):
    def reset(key, params):
        side = jax.random.bernoulli(key)
        image = jnp.where(side == (jnp.arange(4) < 2), 255, 0).astype(jnp.uint8)
        return {"image": jnp.tile(image[:, None, None], (1, 4, 1)), "room": jnp.int32(2)}

    def step(key, state, action, params):
        return state, 1000.0 * (action == (state["image"][0, 0, 0] > 0)), True

    spaces = {"image": rljax.Box(0, 255, (4, 4, 1)), "room": 3}
    env = rljax.Env.from_functions(reset, step, action_space=2, observation_space=spaces)
    sizes = {"batch_size": 8, "buffer_size": 200, "warmup_steps": 100, "learning_rate": 0.01}
    algo = rljax.DQN(**sizes, network=rljax.CNN((4,), (8,)), normalize_rewards=True)
    _, policy, _ = trained(algo, env, 30)
    top = np.zeros((4, 4, 1), np.uint8)
    top[:2] = 255
    observations = {"image": np.stack([top, 255 - top]), "room": np.array([2, 2])}
    np.testing.assert_array_equal(policy(observations), [1, 0])
    assert policy.encoder(observations)["image"].max() == 1


def test_bad_settings_are_refused():
    def start(algo, env, *policy):
        return jax.eval_shape(lambda: algo.init(KEY, env, *policy))

    box = still(jnp.ones(1), rljax.Box(-1, 1, (2,)))
    with pytest.raises(TypeError, match="DQN needs discrete actions"):
        start(rljax.DQN(), box)
    for kind in (rljax.DDPG, rljax.TD3, rljax.SAC):
        with pytest.raises(TypeError, match="needs continuous actions"):
            start(kind(), BANDIT)
        with pytest.raises(TypeError, match="cannot explore with EpsilonGreedy"):
            kind(exploration=rljax.EpsilonGreedy())
    with pytest.raises(TypeError, match="cannot explore with 0.1"):
        rljax.DQN(exploration=0.1)
    with pytest.raises(ValueError, match="buffer_size is 5"):
        start(rljax.DQN(buffer_size=5), BANDIT)
    with pytest.raises(ValueError, match="gives 1 numbers for each observation, but must give 2"):
        start(rljax.PPO(network=table([[0]])), box)
    small = rljax.PPO(hidden_sizes=(4,))
    with pytest.raises(ValueError, match="Give both the same network"):
        start(rljax.PPO(), BANDIT, small.policy(start(small, BANDIT), BANDIT))
