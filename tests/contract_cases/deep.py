"""Compilation is the whole cost, so most cases have no hidden layer and the simplest problem."""

import jax.numpy as jnp
import optax

import rljax
from tests.deep.support import table

SIZES = {"num_envs": 4, "rollout_length": 8, "hidden_sizes": (8,)}
BARE = {"num_envs": 2, "rollout_length": 2, "optimizer": optax.sgd, "max_grad_norm": None}
ON = BARE | {"network": table([[0.5]]), "critic_network": table([[0.5]])}
ON |= {"normalize_rewards": False, "critic_epochs": 1}
OFF = BARE | {"batch_size": 2, "buffer_size": 6, "warmup_steps": 6, "hidden_sizes": ()}


def drift(action_space):
    return rljax.Env.from_functions(
        lambda key, params: jnp.ones(1),
        lambda key, x, action, params: (x / 2 + action, -jnp.sum(x**2), False),
        action_space=action_space,
        time_limit=3,
    )


def continuous(algo):
    return lambda: (algo, drift(rljax.Box(-1, 1, (1,))))


def discrete(algo):
    return lambda: (algo.replace(network=table([[0.5, 0]])), drift(2))


CASES = {
    "TRPO-gaussian": lambda: (
        rljax.TRPO(**SIZES, cg_iterations=3, normalize_observations=True),
        rljax.make("Pendulum-v1"),
    ),
    "NaturalPolicyGradient": continuous(rljax.NaturalPolicyGradient(**ON, cg_iterations=2)),
    "REINFORCE": discrete(rljax.REINFORCE(**ON, whole_episodes=True)),
    "QActorCritic": discrete(rljax.QActorCritic(**ON | {"critic_network": table([[1, 0]])})),
    "A2C": continuous(rljax.A2C(**ON | {"normalize_rewards": True}, noise_correlation=0.5)),
    "PPO": continuous(rljax.PPO(**ON | {"optimizer": optax.adam}, batch_size=3)),
    "DQN": discrete(rljax.DQN(**OFF, n_step=2)),
    "OffPolicyActorCritic": discrete(
        rljax.OffPolicyActorCritic(**OFF, critic_network=table([[1, 0]]))
    ),
    "DDPG": continuous(
        rljax.DDPG(**OFF, network=table([[0.5]]), exploration=rljax.ParameterNoise())
    ),
    "TD3": continuous(rljax.TD3(**OFF, network=table([[0.5]]))),
    "SAC": continuous(rljax.SAC(**OFF, network=table([[0.5, -1]]))),
}
