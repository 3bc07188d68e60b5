"""Monte Carlo, TD, SARSA and Q-learning on features or a small network.

Each takes the step θ ← θ + α (target - Q(s, a)) ∇Q(s, a), with its tabular namesake's target.
`algo.value_function(state, env)` gives what has been learnt.
"""

import dataclasses
from typing import Any

from rljax.core.environment import Environment
from rljax.core.fields import Size
from rljax.core.struct import struct
from rljax.linear.settings import FeatureSettings, greedy_policy, value_function, weights
from rljax.tabular import loop
from rljax.tabular.behaviour import Outlook
from rljax.tabular.loop import OneStep
from rljax.tabular.settings import control, prediction, target_policy_of
from rljax.tabular.td import n_step_td, state_value
from rljax.tabular.window import Window


@struct
class GradientMonteCarlo(FeatureSettings):
    """After each episode, V(s) moves toward the return from each of its steps.

    An episode that is truncated, or that outlasts `max_episode_length`, takes the rest of its
    return from the present estimate.

    Attributes:
        target_policy: The policy to evaluate. Uniform if None.
        exploration: What to act by, if not the target. Steps are then weighted by Π π / b.
    """

    target_policy: Any = None
    max_episode_length: Size = 1000
    exploration: Any = dataclasses.field(default=None, kw_only=True)

    init, step, policy, value_function = loop.init, loop.step, target_policy_of, value_function

    def method(self, env: Environment) -> Window:
        """Learn from whole returns."""
        behaviour = prediction(self, env, weights(self, env, is_state_value=True))
        off_policy = behaviour.predicts_off_policy
        return Window(env, behaviour, state_value, self.max_episode_length, off_policy, whole=True)


@struct
class SemiGradientTD(FeatureSettings):
    """V(s) moves toward r₀ + γ r₁ + ... + γⁿ V(sₙ), with no gradient through the target.

    Attributes:
        target_policy: The policy to evaluate. Uniform if None.
        exploration: What to act by, if not the target. Steps are then weighted by Π π / b, and may
            diverge, as on Baird's example.
    """

    target_policy: Any = None
    n_step: Size = 1
    exploration: Any = dataclasses.field(default=None, kw_only=True)

    init, step, policy, value_function = loop.init, loop.step, target_policy_of, value_function

    def method(self, env: Environment) -> OneStep:
        """Bootstrap n steps later."""
        behaviour = prediction(self, env, weights(self, env, is_state_value=True))
        return n_step_td(env, behaviour, self.n_step)


@struct
class SemiGradientSARSA(FeatureSettings):
    """Q(s, a) moves toward r₀ + γ r₁ + ... + γⁿ Q(sₙ, aₙ)."""

    n_step: Size = 1

    init, step, policy, value_function = loop.init, loop.step, greedy_policy, value_function

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the action taken n steps later."""
        behaviour = control(self, env, weights(self, env, is_state_value=False))
        if self.n_step == 1:
            return OneStep(env, behaviour, next_value=None)
        return Window(env, behaviour, None, self.n_step)


@struct
class SemiGradientQLearning(FeatureSettings):
    """Q(s, a) moves toward r + γ max Q(s', ·). Being off the policy, it may diverge."""

    init, step, policy, value_function = loop.init, loop.step, greedy_policy, value_function

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the best next action."""
        behaviour = control(self, env, weights(self, env, is_state_value=False))
        return OneStep(env, behaviour, Outlook.best)
