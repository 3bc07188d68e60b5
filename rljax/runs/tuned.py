"""The table behind `preset`: by algorithm and environment, (algorithm, discount, steps)."""

from typing import Any

from rljax.deep import DDPG, DQN, PPO, TRPO

TUNED: dict[str, dict[str, tuple[Any, float, int]]] = {
    "trpo": {
        "CartPole-v1": (TRPO(), 0.99, 100_000),
        "Pendulum-v1": (TRPO(normalize_rewards=True), 0.9, 100_000),
    },
    "ppo": {"CartPole-v1": (PPO(), 0.99, 100_000)},
    "dqn": {"CartPole-v1": (DQN(), 0.99, 50_000)},
    "ddpg": {"Pendulum-v1": (DDPG(), 0.98, 20_000)},
}
