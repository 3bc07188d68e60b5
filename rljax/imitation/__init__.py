"""Learning from a teacher: its actions, its whole policy, or the reward behind them."""

from rljax.imitation.cloning import BehaviorCloning, Demonstrations, demonstrations
from rljax.imitation.inverse import InferredReward, max_causal_entropy
from rljax.imitation.with_rl import CloningThenRL, Distillation

__all__ = [
    "BehaviorCloning",
    "CloningThenRL",
    "Demonstrations",
    "Distillation",
    "InferredReward",
    "demonstrations",
    "max_causal_entropy",
]
