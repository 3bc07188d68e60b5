"""The loop that off-policy learners share: act, store, and learn from replayed batches."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner
from rljax.core.environment import Environment
from rljax.core.fields import NonNegative, Rate, Size
from rljax.core.observations import Encoder
from rljax.core.replay import Replay
from rljax.core.returns import RewardScale, n_step_return, td_target
from rljax.core.rollout import (
    Episode,
    Transition,
    episode_metrics,
    merge_time_and_envs,
    rollout,
    start_episodes,
)
from rljax.core.struct import struct
from rljax.deep.exploration import Explorer, ParameterNoise, correlated
from rljax.deep.settings import DeepSettings


@struct
class OffPolicySettings(DeepSettings):
    """The fields of every learner with replay, beyond those of `DeepSettings`.

    An iteration takes `rollout_length` steps of the environments, and then all their updates.

    Attributes:
        updates_per_step: The gradient steps for each step of the batch of environments.
        buffer_size: The transitions that are kept.
        warmup_steps: The environment steps before learning starts.
        n_step: The rewards in a target before it bootstraps, with no off-policy correction.
    """

    _: KW_ONLY
    learning_rate: Rate = 1e-3
    updates_per_step: Size = 1
    buffer_size: Size = 100_000
    warmup_steps: NonNegative = 1000
    n_step: Size = 1
    num_envs: Size = 1
    rollout_length: Size = 8
    activation: Callable[[jax.Array], jax.Array] = nn.relu


class Networks(NamedTuple):
    """All that gradient steps change, and their number. What a learner does not use is None."""

    critic: Learner
    target_critic: Any
    updates: jax.Array
    actor: Any = None
    target_actor: Any = None
    log_temperature: Any = None


class OffPolicyState(NamedTuple):
    """All that changes in a run. `weight_std` belongs to `ParameterNoise`."""

    networks: Networks
    replay: Replay
    encoder: Encoder
    reward_scale: RewardScale | None
    weight_std: Any
    episodes: Episode
    steps: jax.Array
    key: jax.Array


class Stored(NamedTuple):
    """A transition in the buffer. `log_prob` is the behaviour's, where the policy explores."""

    observation: Any
    action: jax.Array
    action_mask: jax.Array | None
    log_prob: jax.Array | None
    reward: jax.Array
    next_observation: Any
    next_action_mask: jax.Array | None
    terminated: jax.Array
    done: jax.Array


class Batch(NamedTuple):
    """What one update sees: transitions of up to `n_step` steps, on one leading axis.

    Attributes:
        reward: The discounted sum over those steps, and `discount` the factor after them.
        noise: Randomness for drawing an action at each observation, as is `next_noise`.
        steps_before: With `steps_after`, the stretch of environment steps that this update ends.
    """

    observation: Any
    action: jax.Array
    action_mask: jax.Array | None
    log_prob: Any
    reward: jax.Array
    next_observation: Any
    next_action_mask: jax.Array | None
    terminated: jax.Array
    discount: jax.Array
    noise: jax.Array
    next_noise: jax.Array
    steps_before: Any = None
    steps_after: Any = None

    def target(self, next_value: jax.Array) -> jax.Array:
        """The rewards, and then `next_value` unless the episode terminated."""
        return td_target(self.reward, next_value, self.terminated, self.discount)


def start(
    algo: OffPolicySettings, key: jax.Array, env: Environment, policy: Any, networks: Networks
) -> OffPolicyState:
    """Fresh episodes and an empty buffer around these networks."""
    if algo.buffer_size < (needed := algo.num_envs * max(algo.n_step, algo.rollout_length)):
        raise ValueError(
            f"buffer_size is {algo.buffer_size}, but must be at least {needed}, to hold a rollout "
            "and n_step steps of every environment."
        )
    key, episode_key = jax.random.split(key)
    rule, steps = getattr(algo, "exploration", None), jnp.zeros((), int)
    weight_std = jnp.asarray(rule.initial_std, float) if isinstance(rule, ParameterNoise) else None
    behaviour = _behaviour(algo, policy, steps, weight_std)
    episodes = start_episodes(env, episode_key, algo.num_envs, behaviour)

    def example() -> Stored:
        _, seen = rollout(env, behaviour, episodes, key, 1)
        return jax.tree.map(lambda x: x[0], _stored(algo, policy, env, seen))

    replay = Replay.empty(jax.eval_shape(example), algo.buffer_size)
    scale = RewardScale.start(algo.num_envs) if algo.normalize_rewards else None
    return OffPolicyState(networks, replay, policy.encoder, scale, weight_std, episodes, steps, key)


def iterate(
    algo: Any,
    state: OffPolicyState,
    env: Environment,
    policy: Any,
    update: Callable[[Networks, Batch], tuple[Networks, Metrics]],
) -> tuple[OffPolicyState, Metrics]:
    """Explore with `policy`, store what was seen, and apply `update` to replayed batches.

    Its metrics are averaged over the updates, and are NaN during the warm-up.
    """
    key, rollout_key, replay_key = jax.random.split(state.key, 3)
    weight_std, scale = state.weight_std, state.reward_scale
    behaviour = _behaviour(algo, policy, state.steps, weight_std)
    episodes, seen = rollout(env, behaviour, state.episodes, rollout_key, algo.rollout_length)
    stored = _stored(algo, policy, env, seen)
    replay, steps = state.replay.add(stored), state.steps + algo.steps_per_iteration
    if scale is not None:
        scale = scale.update(seen.reward, seen.done, env.discount)
    if weight_std is not None:
        adapted = algo.exploration.adapted(weight_std, policy, stored, state.steps)
        weight_std = jnp.where(state.steps < algo.warmup_steps, weight_std, adapted)

    # All batches are read here, so that the buffer stays out of the loop and is never copied.
    batches = _replayed(algo, env, policy, replay, scale, replay_key)
    done_so_far = jnp.arange(len(batches.reward) + 1) // algo.updates_per_step
    clock = state.steps + algo.num_envs * done_so_far
    batches = batches._replace(steps_before=clock[:-1], steps_after=clock[1:])

    def counted(networks: Networks, batch: Batch) -> tuple[Networks, Metrics]:
        networks, metrics = update(networks, batch)
        return networks._replace(updates=networks.updates + 1), metrics

    @jax.jit
    def learn(networks: Networks) -> tuple[Networks, Metrics]:
        networks, metrics = jax.lax.scan(counted, networks, batches)
        return networks, jax.tree.map(jnp.nanmean, metrics)

    def wait(networks: Networks) -> tuple[Networks, Metrics]:
        _, metrics = learn.eval_shape(networks)
        return networks, jax.tree.map(lambda x: jnp.full_like(x, jnp.nan), metrics)

    is_ready = (steps >= algo.warmup_steps) & (replay.size >= algo.n_step * algo.num_envs)
    networks, metrics = jax.lax.cond(is_ready, learn, wait, state.networks)
    encoder = state.encoder.update(seen.observation)
    state = OffPolicyState(networks, replay, encoder, scale, weight_std, episodes, steps, key)
    return state, episode_metrics(*seen.endings) | metrics


def _behaviour(algo: Any, policy: Any, steps: jax.Array, weight_std: Any) -> Any:
    if hasattr(algo, "exploration"):
        policy = Explorer(policy, algo.exploration, steps, steps < algo.warmup_steps, weight_std)
    return correlated(policy, algo.noise_correlation, steps)


def _stored(algo: Any, policy: Any, env: Environment, seen: Transition) -> Stored:
    seen, log_prob = merge_time_and_envs(seen), None
    if env.mask_lookup() is None:
        seen = seen._replace(action_mask=None, next_action_mask=None)
    if not hasattr(algo, "exploration"):
        log_prob = policy.distribution(seen.observation, seen.action_mask).log_prob(seen.action)
    names = set(Stored._fields) - {"log_prob"}
    return Stored(log_prob=log_prob, **{name: getattr(seen, name) for name in names})


def _replayed(
    algo: OffPolicySettings,
    env: Environment,
    policy: Any,
    replay: Replay,
    scale: RewardScale | None,
    key: jax.Array,
) -> Batch:
    """One iteration's batches, as [updates, batch_size, ...]."""
    slot_key, noise_key = jax.random.split(key)
    count = algo.rollout_length * algo.updates_per_step * algo.batch_size
    slots = replay.sequences(slot_key, count, algo.n_step, stride=algo.num_envs)
    runs = replay.read(slots)
    reward, length = n_step_return(runs.reward, runs.done, env.discount)
    first = replay.read(slots[0])
    last = replay.read((slots[0] + (length - 1) * algo.num_envs) % replay.capacity)
    noise = policy.noise(noise_key, 2 * count)
    batch = Batch(
        observation=first.observation,
        action=first.action,
        action_mask=first.action_mask,
        log_prob=first.log_prob,
        reward=reward if scale is None else scale(reward),
        next_observation=last.next_observation,
        next_action_mask=last.next_action_mask,
        terminated=last.terminated,
        discount=(env.discount ** jnp.arange(algo.n_step + 1))[length],
        noise=noise[:count],
        next_noise=noise[count:],
    )
    return jax.tree.map(lambda x: x.reshape(-1, algo.batch_size, *x.shape[1:]), batch)
