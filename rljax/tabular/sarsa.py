"""SARSA, in its sampled, expected and n-step forms."""

from rljax.core.environment import Environment
from rljax.core.fields import Size
from rljax.core.struct import struct
from rljax.tabular import loop
from rljax.tabular.behaviour import Outlook
from rljax.tabular.loop import OneStep
from rljax.tabular.settings import TableSettings, control, greedy_policy
from rljax.tabular.window import Window


@struct
class SARSA(TableSettings):
    """Q(s, a) ← Q(s, a) + α (r + γ Q(s', a') - Q(s, a)), where a' is the action taken next.

    It learns the values of its own exploring policy. At a truncation, a' is drawn but not taken.
    """

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the next action."""
        return OneStep(env, control(self, env), next_value=None)


@struct
class ExpectedSARSA(TableSettings):
    """SARSA with the target r + γ Σ b(a' | s') Q(s', a'), where b is the exploring policy."""

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> OneStep:
        """Bootstrap from the mean over next actions."""
        return OneStep(env, control(self, env), Outlook.mean)


@struct
class NStepSARSA(TableSettings):
    """SARSA with the target G = r₀ + γ r₁ + ... + γⁿ Q(sₙ, aₙ), cut short where an episode ends.

    Attributes:
        off_policy: Whether to learn the greedy policy's values. G then ends in max Q(sₙ, ·), and
            the step is min(α ρ, 1), with ρ the product of π / b over the actions 1 to n - 1.
    """

    n_step: Size = 4
    off_policy: bool = False

    init, step, policy = loop.init, loop.step, greedy_policy

    def method(self, env: Environment) -> Window:
        """Update each step n steps later."""
        next_value = Outlook.best if self.off_policy else None
        return Window(env, control(self, env), next_value, self.n_step, self.off_policy)
