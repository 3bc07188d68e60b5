"""Every learner on two alternating states, where the values and the best actions are known."""

import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax.deep.on_policy import value_function
from rljax.deep.settings import q_function
from tests.deep.support import trained

STATES = np.arange(2)


def probe(action_space, miss, mask=None):
    def step(key, state, action, params):
        reward = 1 - params.cost * miss(state, action)
        return 1 - state, reward, (params.ends > 0) & (state == 1)

    return rljax.Env.from_functions(
        lambda key, params: jnp.int32(0),
        step,
        action_space=action_space,
        observation_space=2,
        action_mask=mask,
        params={"cost": 0, "ends": 0},
        discount=0.9,
        time_limit=3,
    )


# The forbidden action would pay the most, and the box is off centre.
PROBES = {
    "discrete": (
        probe(
            3,
            lambda state, action: jnp.where(action == 0, -9, action != 1 + state),
            lambda state, params: jnp.array([False, True, True]),
        ),
        [1, 2],
    ),
    "continuous": (
        probe(rljax.Box(2, 6, ()), lambda state, action: (action - 3 - 2 * state) ** 2 / 4),
        [3, 5],
    ),
}
RATE = rljax.schedules.Linear(0.03, 0, duration=20_000)
SHARED = {"num_envs": 4, "rollout_length": 12, "hidden_sizes": (12,), "activation": jnp.tanh}
SHARED |= {"normalize_rewards": False}
ON = SHARED | {"critic_learning_rate": RATE, "critic_epochs": 2}
ASCENT = ON | {"learning_rate": RATE.replace(start=0.005), "initial_std": 0.4}
OFF = SHARED | {"batch_size": 16, "buffer_size": 600, "warmup_steps": 200, "rollout_length": 4}
OFF |= {"num_envs": 12, "learning_rate": RATE.replace(start=0.003)}
CRITICS = OFF | {"critic_learning_rate": RATE, "target_rate": 0.2}
EITHER = {
    "REINFORCE": rljax.REINFORCE(**ASCENT),
    "QActorCritic": rljax.QActorCritic(**ASCENT),
    "A2C": rljax.A2C(**ASCENT, state_dependent_std=True),
    "PPO": rljax.PPO(**ASCENT, epochs=2),
    "NaturalPolicyGradient": rljax.NaturalPolicyGradient(**ON, cg_iterations=2, max_kl=0.001),
    "TRPO": rljax.TRPO(**ON, cg_iterations=2, max_kl=0.001),
    "OffPolicyActorCritic": rljax.OffPolicyActorCritic(**CRITICS, initial_std=0.4),
}
CASES = {f"{name}-{kind}": algo for name, algo in EITHER.items() for kind in PROBES} | {
    "DQN-discrete": rljax.DQN(**OFF | {"learning_rate": RATE}, target_period=48, n_step=2),
    "DDPG-continuous": rljax.DDPG(**CRITICS, exploration=rljax.ParameterNoise(0.4), n_step=2),
    "TD3-continuous": rljax.TD3(**CRITICS, exploration=rljax.OrnsteinUhlenbeckNoise(0.5)),
    "SAC-continuous": rljax.SAC(**CRITICS, temperature=0.005, temperature_learning_rate=0),
}


def learnt(algo, env):
    """The best action in each state, and its value."""
    state, policy, _ = trained(algo, env, 420)
    actions = np.asarray(policy(STATES, env.reset(0)[1]))
    if isinstance(algo, rljax.DQN):
        return actions, np.asarray(policy.action_values(STATES))[STATES, actions]
    if hasattr(state, "networks"):
        critic = state.networks.critic.params[0]
    elif isinstance(algo, rljax.QActorCritic):
        critic = state.critic.params
    else:
        return actions, value_function(algo, state.encoder)(state.critic.params, STATES)
    return actions, q_function(algo, env, state.encoder)(critic, STATES, actions)


@pytest.mark.parametrize("name", CASES)
def test_truncation_termination_and_best_actions(name):
    algo, (env, best) = CASES[name], PROBES[name.split("-")[1]]
    # Monte Carlo returns stop at the time limit: 2.71 and 1 in state 0, and 1.9 in state 1.
    endless = [1.855, 1.9] if isinstance(algo, rljax.REINFORCE) else [10, 10]
    np.testing.assert_allclose(learnt(algo, env)[1], endless, atol=0.1)
    np.testing.assert_allclose(learnt(algo, env.replace(ends=1))[1], [1.9, 1], atol=0.03)
    np.testing.assert_allclose(learnt(algo, env.replace(ends=1, cost=1))[0], best, atol=0.25)


@pytest.mark.parametrize(
    "algo",
    [
        rljax.TRPO(**ON, cg_iterations=2, monte_carlo=True),
        rljax.REINFORCE(**ASCENT, baseline=False),
    ],
    ids=["TRPO", "REINFORCE"],
)
def test_learning_with_no_critic(algo):
    env, best = PROBES["discrete"]
    state, policy, _ = trained(algo, env.replace(ends=1, cost=1), 200)
    assert state.critic is None
    np.testing.assert_array_equal(policy(STATES, env.reset(0)[1]), best)
