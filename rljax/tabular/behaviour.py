"""How a learner acts, and what it sees when it looks at a state."""

import copy
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, is_concrete, require
from rljax.core.distributions import Categorical
from rljax.core.environment import Environment
from rljax.core.exploration import UCB, Greedy, best_value, draw_action, is_rule
from rljax.core.fields import as_pytree_callable
from rljax.core.mdp_tables import require_distribution
from rljax.core.policies import FunctionPolicy, StochasticPolicy, TabularPolicy, as_policy
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.core.tables import pick, read, total
from rljax.tabular.value_tables import Holder


@struct
class UniformPolicy(StochasticPolicy):
    """Every allowed action alike."""

    action_space: Discrete
    mask_lookup: Any = None

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Categorical:
        """The law of the action."""
        return Categorical.masked(jnp.zeros(self.action_space.n), mask)


def as_policy_field(name: str, policy: Any) -> Any:
    """A rule, a policy, a function or a table, checked and in a form that `jit` takes."""
    if policy is None or is_rule(policy) or hasattr(policy, "act"):
        return policy
    if isinstance(policy, type):
        raise TypeError(f"{name} must be an instance, {policy.__name__}(), and not the class.")
    if callable(policy):
        return as_pytree_callable(policy)
    if np.ndim(policy) not in (1, 2):
        raise TypeError(
            f"{name} cannot be {policy!r:.60}. It takes a policy, a function of the observation, "
            "actions [S] or probabilities [S, A]. exploration also takes a rule, such as "
            "rljax.EpsilonGreedy(0.1)."
        )
    table = as_numbers(name, policy)
    if table.ndim == 2:
        require_distribution(name, table)
        return jnp.asarray(table, float)
    require((table >= 0) & (table % 1 == 0), name, table, "actions are whole numbers from 0")
    return jnp.asarray(table, jnp.int32)


def require_coverage(target: Any, behaviour: Any) -> None:
    """Refuse to predict a policy from a behaviour that is known not to try all its actions."""
    if isinstance(behaviour, UCB):
        raise ValueError("UCB counts actions, and prediction counts states. Use UniformRandom().")
    is_table = [isinstance(x, jax.Array) and is_concrete(x) for x in (target, behaviour)]
    if target is None and is_table[1] and behaviour.ndim == 1:
        raise ValueError(
            "exploration takes one action in each state, which cannot cover the uniform policy. "
            "To evaluate those actions, pass them as target_policy."
        )
    if is_table[0] and isinstance(behaviour, Greedy) and target.ndim == 2:
        behaviour, is_table[1] = (target == target.max(1, keepdims=True)).astype(float), True
    if all(is_table) and len(target) == len(behaviour):
        width = max(x.shape[1] if x.ndim == 2 else int(x.max()) + 1 for x in (target, behaviour))
        wanted, tried = (
            jax.nn.one_hot(x, width) if x.ndim == 1 else x for x in (target, behaviour)
        )
        rule = "exploration must give a chance to every action that target_policy may take"
        require((tried > 0) | (wanted == 0), "the chance of exploration", tried, rule)


def target_of(policy: Any, env: Environment) -> Any:
    """The policy to predict: uniform if None."""
    if policy is None:
        return UniformPolicy(env.action_space, env.mask_lookup())
    policy = as_policy(policy, env)
    if isinstance(policy, TabularPolicy):
        return TabularPolicy(policy.probabilities, env.mask_lookup())
    return policy


def policy_chances(policy: Any, observation: Any, mask: jax.Array) -> jax.Array:
    """The chance of each allowed action under a policy with no memory. NaN if it has none."""
    if isinstance(policy, UniformPolicy):
        weights = jnp.ones(len(mask))
    elif isinstance(policy, TabularPolicy):
        weights = read(policy.probabilities, observation)
    elif isinstance(policy, StochasticPolicy):
        law: Any = policy.distribution(observation, mask)
        weights = law.probabilities()
    elif isinstance(policy, FunctionPolicy):
        weights = jax.nn.one_hot(jnp.reshape(policy(observation), ()), len(mask))
    else:
        raise TypeError(f"{type(policy).__name__} does not say how likely each action is.")
    weights = jnp.where(mask, weights, 0)
    return weights / total(weights)


@dataclasses.dataclass(frozen=True)
class Behaviour:
    """What a learner's values are held in, how it acts, and the policy whose values it learns.

    Attributes:
        exploration: A rule or a policy. In prediction, a rule sees the target's chances as values.
        target: The policy to predict. None in control.
    """

    holder: Holder
    exploration: Any
    target: Any = None

    @staticmethod
    def of(holder: Holder, env: Environment, exploration: Any, target: Any = None) -> "Behaviour":
        """From an algorithm's fields. With no exploration, it follows the target."""
        if exploration is None:
            return Behaviour(holder, target, target)
        rule = exploration if is_rule(exploration) else target_of(exploration, env)
        return Behaviour(holder, rule, target)

    @property
    def predicts_off_policy(self) -> bool:
        """Whether it acts by one policy and learns V of another."""
        return self.target is not None and self.exploration is not self.target


@dataclasses.dataclass
class Outlook:
    """One state as the learner sees it. Each part is computed when it is first asked for."""

    behaviour: Behaviour
    estimate: Any
    observation: Any
    mask: Any
    steps: jax.Array
    uniform: jax.Array

    @functools.cached_property
    def values(self) -> jax.Array:
        """Q(s, ·), or V(s) as [1]."""
        return self.behaviour.holder.row(self.estimate, self.observation)

    @functools.cached_property
    def visits(self) -> jax.Array | None:
        """The counts of `values`."""
        return self.behaviour.holder.visits(self.estimate, self.observation)

    @functools.cached_property
    def target_chances(self) -> jax.Array:
        """π(· | s): the policy to predict, or in control the greedy one."""
        if self.behaviour.target is None:
            return Greedy().probabilities(self.values, self.mask)
        return policy_chances(self.behaviour.target, self.observation, self.mask)

    @functools.cached_property
    def chances(self) -> jax.Array:
        """b(· | s): how the learner acts."""
        rule = self.behaviour.exploration
        if is_rule(rule):
            return rule.probabilities(*self._rule_inputs())
        return policy_chances(rule, self.observation, self.mask)

    def draw(self) -> jax.Array:
        """An action drawn from `chances`."""
        if is_rule(self.behaviour.exploration):
            return draw_action(self.behaviour.exploration, self.uniform, *self._rule_inputs())
        return pick(self.chances, self.uniform)

    def inputs_read(self) -> "Outlook":
        """A copy to draw from inside a branch, which then need not hold the estimate."""
        self._rule_inputs()
        return copy.copy(self)

    def _rule_inputs(self) -> tuple[Any, ...]:
        scores = self.values if self.behaviour.target is None else self.target_chances
        return scores, self.mask, self.steps, self.visits

    def best(self) -> jax.Array:
        """The largest value of an allowed action."""
        return best_value(self.values, self.mask)

    def mean(self) -> jax.Array:
        """Σ b(a | s) Q(s, a)."""
        return total(self.chances * self.values)

    def log_ratio(self, action: jax.Array) -> jax.Array:
        """log π(a | s) / b(a | s)."""
        return jnp.log(read(self.target_chances, action) / read(self.chances, action))

    def bonus(self, action: jax.Array) -> Any:
        """What is added to the reward: a count bonus, or NaN if a policy has no allowed action."""
        rule = self.behaviour.exploration
        if hasattr(rule, "reward_bonus"):
            return rule.reward_bonus(action, self.steps, self.visits)
        return 0.0 if is_rule(rule) else 0 * self.chances[0]
