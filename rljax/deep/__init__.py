"""Learners whose policies and values are neural networks."""

from rljax.core.networks import CNN, MLP, Direct
from rljax.deep.a2c import A2C
from rljax.deep.actuators import at_actuators, with_actuators
from rljax.deep.analytic_gradient import AnalyticPolicyGradient
from rljax.deep.ddpg import DDPG
from rljax.deep.dqn import DQN
from rljax.deep.exploration import GaussianNoise, OrnsteinUhlenbeckNoise, ParameterNoise
from rljax.deep.mixtures import WithExamples, WithSimulatorGradients
from rljax.deep.natural_gradient import NaturalPolicyGradient
from rljax.deep.off_policy_actor_critic import OffPolicyActorCritic
from rljax.deep.per_cell import PerCell
from rljax.deep.ppo import PPO
from rljax.deep.q_actor_critic import QActorCritic
from rljax.deep.reinforce import REINFORCE
from rljax.deep.sac import SAC
from rljax.deep.td3 import TD3
from rljax.deep.trpo import TRPO

__all__ = [
    "A2C",
    "CNN",
    "DDPG",
    "DQN",
    "MLP",
    "PPO",
    "REINFORCE",
    "SAC",
    "TD3",
    "TRPO",
    "AnalyticPolicyGradient",
    "Direct",
    "GaussianNoise",
    "NaturalPolicyGradient",
    "OffPolicyActorCritic",
    "OrnsteinUhlenbeckNoise",
    "ParameterNoise",
    "PerCell",
    "QActorCritic",
    "WithExamples",
    "WithSimulatorGradients",
    "at_actuators",
    "with_actuators",
]
