"""RL with a second teacher: the simulator's gradients, or examples of good actions.

Each wraps a learner whose `step` takes a `penalty`, as every policy gradient method's does. They
nest, in each other and in `PerCell`.
"""

import inspect
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics, as_algorithm
from rljax.core.checks import as_numbers, require
from rljax.core.environment import Environment
from rljax.core.fields import Rate, Size
from rljax.core.policies import NetworkPolicy, as_observation
from rljax.core.returns import RewardScale
from rljax.core.rollout import start_episodes
from rljax.core.schedules import rate_at
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.deep.analytic_gradient import differentiable, window_gradient
from rljax.deep.settings import Penalty, penalty_of


class MixedState(NamedTuple):
    """The learner's own state, and what the second teacher keeps."""

    learner: Any
    teacher: Any
    key: jax.Array

    @property
    def steps(self) -> jax.Array:
        """The learner's."""
        return self.learner.steps


@struct
class MixedLearner:
    """What every wrapper of a learner with a `penalty` shares."""

    learner: Any

    def __post_init__(self) -> None:
        if "penalty" not in inspect.signature(as_algorithm(self.learner).step).parameters:
            raise TypeError(
                f"{type(self).__name__} adds to an actor's loss, which "
                f"{type(self.learner).__name__} does not offer. Use PPO, TRPO, DDPG, TD3 or SAC, "
                "and put PerCell outermost."
            )

    @property
    def num_envs(self) -> int:
        """The learner's."""
        return self.learner.num_envs

    @property
    def steps_per_iteration(self) -> int:
        """The learner's."""
        return self.learner.steps_per_iteration

    def policy(self, state: MixedState, env: Environment) -> NetworkPolicy:
        """The learner's."""
        return self.learner.policy(state.learner, env)


@struct
class WithSimulatorGradients(MixedLearner):
    """The learner's actor also climbs `weight` times the return of `AnalyticPolicyGradient`.

    That gradient is taken once in each iteration, on episodes of its own, whose steps are not
    counted. It is exact but short-sighted, and the learner's is noisy but sees the whole episode.

    Attributes:
        horizon: The steps to differentiate through.
        simulations: The episodes to differentiate through.
    """

    _: KW_ONLY
    weight: Rate = 1.0
    horizon: Size = 16
    simulations: Size = 4

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> MixedState:
        """The learner's start, and fresh episodes."""
        key, learner_key, episode_key = jax.random.split(key, 3)
        episodes = start_episodes(differentiable(self, env), episode_key, self.simulations)
        teacher = (episodes, RewardScale.start(self.simulations))
        return MixedState(self.learner.init(learner_key, env, policy), teacher, key)

    def step(
        self, state: MixedState, env: Environment, penalty: Penalty = None
    ) -> tuple[MixedState, Metrics]:
        """Differentiate through one window, and let the learner iterate with that gradient."""
        key, rollout_key = jax.random.split(state.key)
        present, weight = self.policy(state, env), rate_at(self.weight, state.steps)
        gradient, window, own = window_gradient(
            present, env, state.teacher, rollout_key, self.horizon
        )

        def linear_loss(policy: NetworkPolicy, batch: Any) -> Any:
            moves = jax.tree.map(jnp.subtract, policy.params, present.params)
            loss = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, gradient, moves)))
            return weight * loss + penalty_of(penalty, policy, batch)

        learner, metrics = self.learner.step(state.learner, env, linear_loss)
        metrics |= {f"simulator_{name}": value for name, value in own.items()}
        return MixedState(learner, (window.episodes, window.reward_scale), key), metrics


def as_examples(observations: Any, actions: Any) -> tuple[Any, jax.Array]:
    """Check observations and their actions, on one leading axis, and make arrays of them."""
    seen = jax.tree.map(jnp.asarray, as_observation(observations))
    actions = as_numbers("actions", actions)
    counts = [x.shape[:1] for x in (*jax.tree.leaves(seen), actions)]
    if len(set(counts)) > 1 or counts[0] in ((), (0,)):
        raise ValueError(f"There must be one action for each observation, not {counts}.")
    for name, part in (("observations", seen), ("actions", actions)):
        for x in jax.tree.leaves(part):
            require(jnp.isfinite(x), name, x, "must be finite")
    return seen, jnp.asarray(actions)


def check_actions(actions: jax.Array, space: Any) -> None:
    """Refuse the actions of examples that do not fit the environment's."""
    found = actions.shape[1:]
    if isinstance(space, Discrete):
        if found or actions.dtype.kind not in "iu":
            raise ValueError(f"actions must be integers, one for each example, not {found}.")
        in_range = (actions >= 0) & (actions < space.n)
        require(in_range, "actions", actions, f"actions run from 0 to {space.n - 1}")
    elif actions[0].size != space.low.size:
        raise ValueError(f"Each example's action must have shape {space.shape}, not {found}.")


def example_losses(policy: NetworkPolicy, observations: Any, actions: jax.Array) -> jax.Array:
    """For each example, -log π(a|s), or the best action's mean square error in half-widths."""
    law: Any = policy.distribution(observations)
    if isinstance(policy.action_space, Discrete):
        # Where the check was traced away, an action that does not exist must not count as learnt.
        exists = (actions >= 0) & (actions < policy.action_space.n)
        return -law.log_prob(actions) * jnp.where(exists, 1, jnp.nan)
    radius = policy.action_space.center_and_radius()[1].reshape(1, -1)
    errors = law.mode() - actions.reshape(len(actions), -1)
    return jnp.mean((errors / jnp.where(radius > 0, radius, 1)) ** 2, axis=1)


@struct
class ExampleLearner(MixedLearner):
    """What the wrappers that hold observations and their actions share."""

    observations: Any
    actions: Any

    def __post_init__(self) -> None:
        MixedLearner.__post_init__(self)
        seen, actions = as_examples(self.observations, self.actions)
        vars(self).update(observations=seen, actions=actions)

    def check(self, env: Environment) -> None:
        """Refuse examples that do not fit the environment."""
        check_actions(self.actions, env.action_space)


@struct
class WithExamples(ExampleLearner):
    """The learner's actor also descends `weight` times its distance from supervised examples.

    The distance is the mean square of its best action's error, in half-widths of the box, or
    -log π(a|s) for discrete actions. A schedule that takes `weight` to 0 lets RL overtake them.

    Attributes:
        observations: With `actions`, the examples, on one leading axis. Inside `PerCell` they are
            those of single cells.
        batch_size: The examples drawn for each iteration.
    """

    _: KW_ONLY
    weight: Rate = 1.0
    batch_size: Size = 256

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> MixedState:
        """The learner's start."""
        self.check(env)
        key, learner_key = jax.random.split(key)
        return MixedState(self.learner.init(learner_key, env, policy), None, key)

    def step(
        self, state: MixedState, env: Environment, penalty: Penalty = None
    ) -> tuple[MixedState, Metrics]:
        """Draw a batch of examples, and let the learner iterate with their loss."""
        key, batch_key = jax.random.split(state.key)
        drawn = jax.random.randint(batch_key, (self.batch_size,), 0, len(self.actions))
        seen, actions = jax.tree.map(lambda x: x[drawn], (self.observations, self.actions))
        weight = rate_at(self.weight, state.steps)

        def loss(policy: NetworkPolicy, batch: Any) -> Any:
            return weight * example_losses(policy, seen, actions).mean() + penalty_of(
                penalty, policy, batch
            )

        learner, metrics = self.learner.step(state.learner, env, loss)
        metrics["example_loss"] = example_losses(self.policy(state, env), seen, actions).mean()
        return MixedState(learner, None, key), metrics
