"""Agents that join learning and planning."""

from rljax.model_based.agent import ModelPolicy
from rljax.model_based.guided import GuidedPolicySearch
from rljax.model_based.guided_tree_search import GuidedTreeSearch
from rljax.model_based.learned_mpc import LearnedMPC
from rljax.model_based.world_models import Dreamer, WorldModel

__all__ = [
    "Dreamer",
    "GuidedPolicySearch",
    "GuidedTreeSearch",
    "LearnedMPC",
    "ModelPolicy",
    "WorldModel",
]
