"""The settings that the tabular learners share, and the table and policy that they describe."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.exploration import EpsilonGreedy, is_rule
from rljax.core.fields import Probability, Size
from rljax.core.policies import GreedyPolicy
from rljax.core.schedules import ByVisits, Harmonic, rate_at
from rljax.core.spaces import Discrete, require_space
from rljax.core.struct import struct
from rljax.tabular.behaviour import Behaviour, as_policy_field, require_coverage, target_of
from rljax.tabular.loop import LearnerState
from rljax.tabular.value_tables import Table


@struct
class LoopSettings:
    """Fields only: each algorithm's own file says what is done with them.

    Attributes:
        exploration: A rule such as `EpsilonGreedy`, or a fixed policy to act by.
        rollout_length: The steps in one iteration. It only sets how often metrics are taken.
        exact_metrics: On an `MDP`, whether the history holds the exact `regret` of the policy, or
            in prediction the `value_error`. It costs one exact evaluation per iteration.
    """

    _: KW_ONLY
    exploration: Any = EpsilonGreedy(0.1)
    rollout_length: Size = 1000
    exact_metrics: bool = False

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in {"exploration", "target_policy"} & fields.keys():
            fields[name] = as_policy_field(name, fields[name])
        if is_rule(fields.get("target_policy")):
            raise TypeError("target_policy must be a policy or a table, not a rule.")
        only_predicts = getattr(type(self), "policy", None) is target_policy_of
        if only_predicts or fields.get("target_policy") is not None:
            require_coverage(fields["target_policy"], self.exploration)

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps in one iteration."""
        return self.rollout_length


@struct
class TableSettings(LoopSettings):
    """Fields only.

    Attributes:
        learning_rate: α. By default H / (H + the entry's visits), with H from `horizon`, so that
            values converge.
        initial_value: What every entry starts at. A high one makes the learner explore. By default
            0, or with a bonus on the reward, the value of earning it for ever.
    """

    _: KW_ONLY
    learning_rate: Probability | None = None
    initial_value: float | None = None


def table_shape(algo: Any, env: Environment) -> tuple[int, int]:
    """(S, A)."""
    mend = "Use a learner on features, such as SemiGradientSARSA, or a deep one."
    require_space(algo, "observations", env.observation_space, Discrete, mend)
    return env.observation_space.n, env.action_space.n


def horizon(algo: Any, env: Environment) -> jax.Array:
    """1.5 / (1 - γⁿ) for n-step targets, and at most 100.

    A rate that falls faster than H / N forgets the first guess too slowly, and one that falls more
    slowly keeps more noise.
    """
    reach = getattr(algo, "n_step", getattr(algo, "max_episode_length", 1))
    return 1.5 / (1 - jnp.minimum(env.discount, 0.985) ** reach)


def table_settings(algo: Any, env: Environment) -> tuple[Any, Any]:
    """The learning rate and the initial value."""
    default = ByVisits(Harmonic(1.0, horizon(algo, env)))
    rate = default if algo.learning_rate is None else algo.learning_rate
    if algo.initial_value is not None:
        return rate, algo.initial_value
    if getattr(algo.exploration, "added_to", None) != "reward":
        return rate, 0.0
    # From 0, bonuses would lift what is tried most above all else, and so end exploration.
    return rate, rate_at(algo.exploration.scale, 0, 0) / (1 - jnp.minimum(env.discount, 0.99))


def control(algo: Any, env: Environment, holder: Any = None) -> Behaviour:
    """Learn Q, by default in a table, and explore by it."""
    if algo.exploration is None:
        raise TypeError(f"{type(algo).__name__} needs an exploration, such as EpsilonGreedy(0.1).")
    holder = holder or Table(table_shape(algo, env), *table_settings(algo, env))
    return Behaviour.of(holder, env, algo.exploration)


def prediction(algo: Any, env: Environment, holder: Any = None) -> Behaviour:
    """Learn V of `target_policy`, by default in a table."""
    holder = holder or Table(table_shape(algo, env)[:1], *table_settings(algo, env))
    return Behaviour.of(holder, env, algo.exploration, target_of(algo.target_policy, env))


def greedy_policy(algo: Any, state: LearnerState, env: Environment) -> Any:
    """Greedy in the table."""
    return GreedyPolicy(state.q_values, env.mask_lookup())


def target_policy_of(algo: Any, state: Any, env: Environment) -> Any:
    """The policy whose values are learnt."""
    return target_of(algo.target_policy, env)
