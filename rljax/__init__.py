"""Reinforcement learning and optimal control in JAX.

Problems, algorithms and policies are pytrees, and everything done to them is a pure function.
"""

from rljax import control, dp, imitation, models, search, testing
from rljax.core import fields, schedules
from rljax.core.algorithm import unroll
from rljax.core.checks import ConvergenceError
from rljax.core.env import Env
from rljax.core.exploration import UCB, Boltzmann, EpsilonGreedy, Greedy, UniformRandom
from rljax.core.export import as_function
from rljax.core.mdp import MDP
from rljax.core.spaces import Box, Discrete
from rljax.core.struct import struct
from rljax.deep import *
from rljax.dp import solve
from rljax.envs import finite as problems
from rljax.envs import make
from rljax.imitation import BehaviorCloning, CloningThenRL, Distillation
from rljax.linear import *
from rljax.model_based import *
from rljax.runs import *
from rljax.tabular import *
