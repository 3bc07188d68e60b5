"""The table behind `preset`, tuned with `rljax.sweep` on seeds 0 to 5.

Iterations divide half of each budget, so that no run takes more steps than it says.
"""

from typing import Any, NamedTuple

import flax.linen as nn

from rljax import deep
from rljax.core.exploration import EpsilonGreedy
from rljax.core.schedules import Linear

CARTPOLE, ACROBOT, PENDULUM = "CartPole-v1", "Acrobot-v1", "Pendulum-v1"
CAR, CONTINUOUS_CAR, BREAKOUT = "MountainCar-v0", "MountainCarContinuous-v0", "Breakout-MinAtar"


class Tuned(NamedTuple):
    """One preset."""

    algo: Any
    env_name: str
    discount: float
    steps: int


def _on(
    env_name: str, algo: Any, steps: int, rate: float = 0, discount: float = 0.99, **changes: Any
) -> Tuned:
    """A learning `rate` falls from there to 0 over the run."""
    if rate:
        changes["learning_rate"] = Linear(rate, 0, steps)
    return Tuned(algo.replace(**changes), env_name, discount, steps)


def _sticky(steps: int, correlation: float = 0.95) -> dict[str, Any]:
    """Noise that lasts long enough to rock the car out of the valley, and then fades."""
    return {"noise_correlation": Linear(correlation, 0, steps)}


def _epsilon(end: float, steps: int) -> dict[str, Any]:
    return {"exploration": EpsilonGreedy(Linear(1, end, steps))}


def _drift(steps: int) -> dict[str, Any]:
    noise = deep.OrnsteinUhlenbeckNoise(Linear(1, 0.1, steps), reversion=0.05)
    return {"exploration": noise, "num_envs": 10, "normalize_observations": True}


_SCALED: dict[str, Any] = {"normalize_observations": True, "normalize_rewards": True}
_LONG: dict[str, Any] = _SCALED | {"num_envs": 10, "rollout_length": 100, "batch_size": 125}
_SHORT: dict[str, Any] = _SCALED | {"num_envs": 10, "rollout_length": 10}
_REPLAY: dict[str, Any] = {"rollout_length": 10, "batch_size": 64, "n_step": 3}
_QUICK_CRITIC: dict[str, Any] = {"critic_learning_rate": 3e-3, "target_rate": 0.01}

_TRPO, _NATURAL, _PPO = deep.TRPO(**_LONG), deep.NaturalPolicyGradient(**_LONG), deep.PPO(**_LONG)
_A2C: Any = deep.A2C(**_SCALED, num_envs=10, rollout_length=20)
_A2C_GAE = _A2C.replace(critic_epochs=2, normalize_advantages=True, gae_lambda=0.9)
_REINFORCE = deep.REINFORCE(
    **_SCALED, normalize_advantages=True, critic_epochs=4, critic_learning_rate=0.01
)
_Q_CRITIC = deep.QActorCritic(**_SHORT, gae_lambda=0.8, entropy_weight=0.001)
_OFF_POLICY = deep.OffPolicyActorCritic(
    **_SHORT, n_step=3, critic_learning_rate=3e-3, target_rate=0.05, entropy_weight=0.001
)
_DQN: Any = deep.DQN(rollout_length=10, n_step=3, target_period=500)
_PIXEL_DQN = _DQN.replace(num_envs=20, target_period=2000, warmup_steps=5000, buffer_size=50_000)
_PIXEL_PPO = deep.PPO(
    num_envs=50,
    rollout_length=100,
    batch_size=1000,
    epochs=3,
    critic_epochs=2,
    critic_learning_rate=5e-3,
    entropy_weight=0.01,
    activation=nn.relu,
)
_ROCKING = {
    "max_kl": 0.017,
    "gae_lambda": 0.9,
    "entropy_weight": 0.08,
    "critic_learning_rate": 5e-3,
}
_SWING_UP: dict[str, Any] = {"activation": nn.relu, "entropy_weight": 0.01, "batch_size": 125}
_SMALL_STEPS: dict[str, Any] = {
    "max_kl": Linear(0.004, 0, 100_000),
    "cg_damping": 0.4,
    "gae_lambda": 0.8,
    "initial_std": 0.7,
    "critic_learning_rate": 5e-3,
}

# fmt: off
TUNED = [
    *(
        row
        for algo in (_TRPO, _NATURAL)
        for row in (
            _on(CARTPOLE, algo, 100_000),
            _on(ACROBOT, algo, 100_000, max_kl=0.03),
            _on(CAR, algo, 100_000, discount=0.997, **_ROCKING, **_sticky(18_000)),
            _on(CONTINUOUS_CAR, algo, 50_000, discount=0.999, **_sticky(25_000)),
            _on(PENDULUM, algo, 100_000, discount=0.96, rollout_length=50, **_SWING_UP,
                **_SMALL_STEPS),
        )
    ),
    _on(CARTPOLE, _PPO, 100_000, 1e-3),
    _on(ACROBOT, _PPO, 1_000_000, 3e-3, entropy_weight=0.005),
    _on(CAR, _PPO, 1_000_000, 1e-3, **_sticky(50_000)),
    _on(CONTINUOUS_CAR, _PPO, 20_000, 1e-3, 0.999, **_sticky(20_000)),
    _on(PENDULUM, _PPO, 100_000, 3e-3, 0.95, gae_lambda=0.8),
    _on(CARTPOLE, _A2C, 500_000, 1e-3),
    _on(ACROBOT, _A2C, 500_000, 1e-3),
    _on(CAR, _A2C_GAE, 1_000_000, 3e-3, 0.997, rollout_length=50, batch_size=125,
        entropy_weight=0.01, **_sticky(50_000)),
    _on(CONTINUOUS_CAR, _A2C_GAE, 100_000, 2e-3, 0.999, gae_lambda=0.95, critic_epochs=5, **_LONG,
        **_sticky(50_000)),
    _on(PENDULUM, _A2C_GAE, 1_000_000, 1.2e-3, 0.97, gae_lambda=0.85, rollout_length=50,
        critic_learning_rate=1.5e-3, **_SWING_UP),
    _on(CARTPOLE, _REINFORCE, 200_000, 3e-3),
    _on(ACROBOT, _REINFORCE, 300_000, 3e-3),
    _on(CONTINUOUS_CAR, _REINFORCE, 200_000, 3e-3, 0.995, **_sticky(100_000)),
    _on(PENDULUM, _REINFORCE, 500_000, 4e-3, 0.95, num_envs=5, rollout_length=200, critic_epochs=2,
        **_SWING_UP | {"batch_size": 250}),
    _on(CARTPOLE, _Q_CRITIC, 200_000, 1e-3),
    _on(ACROBOT, _Q_CRITIC, 300_000, 1e-3),
    _on(CAR, _Q_CRITIC, 500_000, 5e-4, gae_lambda=0.9, entropy_weight=0, **_sticky(100_000)),
    _on(CONTINUOUS_CAR, _Q_CRITIC, 100_000, 3e-4, 0.995, gae_lambda=0.9, entropy_weight=0,
        **_sticky(100_000, 0.98)),
    _on(PENDULUM, _Q_CRITIC, 400_000, 1.2e-3, 0.97, gae_lambda=0.85, rollout_length=50,
        normalize_advantages=True, **_SWING_UP | {"entropy_weight": 0.03}),
    _on(CARTPOLE, _OFF_POLICY, 100_000, 1e-3),
    _on(ACROBOT, _OFF_POLICY, 100_000, 1e-3),
    _on(CAR, _OFF_POLICY, 100_000, 1e-3, **_sticky(50_000)),
    _on(CONTINUOUS_CAR, _OFF_POLICY, 100_000, 3e-4, 0.995, **_sticky(50_000)),
    _on(PENDULUM, _OFF_POLICY, 100_000, 1e-3, 0.95),
    _on(CARTPOLE, _DQN, 50_000, 2e-3, n_step=8, target_period=250, **_SCALED,
        **_epsilon(0.04, 8000)),
    _on(ACROBOT, _DQN, 100_000, 2e-3, n_step=4, normalize_rewards=True, **_epsilon(0.03, 12_000)),
    _on(CAR, _DQN, 120_000, 2e-3, normalize_observations=True, noise_correlation=0.9,
        **_epsilon(0.02, 24_000)),
    _on(CONTINUOUS_CAR, deep.DDPG(**_REPLAY), 300_000, 1e-3, 0.995, buffer_size=300_000,
        **_drift(100_000)),
    _on(CONTINUOUS_CAR, deep.TD3(**_REPLAY), 100_000, 1e-3, 0.995, **_drift(50_000)),
    _on(CONTINUOUS_CAR, deep.SAC(**_REPLAY), 100_000, 1e-3, 0.995, temperature=0.02,
        **_drift(50_000)),
    *(
        _on(PENDULUM, kind(**_REPLAY, **_QUICK_CRITIC), 20_000, 2e-3, 0.98)
        for kind in (deep.DDPG, deep.TD3, deep.SAC)
    ),
    _on(BREAKOUT, _PIXEL_PPO, 10_000_000, 5e-3),
    _on(BREAKOUT, _PIXEL_DQN, 500_000, 2e-3, **_epsilon(0.03, 100_000)),
]
# fmt: on
