"""The one rollout: steps environments under a policy, across the ends of episodes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.policies import as_policy


class Episode(NamedTuple):
    """An episode in progress. A rollout takes a batch of them on one leading axis."""

    observation: Any
    env_state: Any
    memory: Any
    reward_so_far: jax.Array
    length: jax.Array


class Transition(NamedTuple):
    """One step. A rollout stacks them as [T, num_envs, ...]; `jit` drops the unused fields.

    `next_observation` and `next_action_mask` describe where the action led, even when the episode
    ended there. `episode_return` and `episode_length` count up to and including this step.
    """

    observation: Any
    action: jax.Array
    reward: jax.Array
    next_observation: Any
    terminated: jax.Array
    truncated: jax.Array
    action_mask: jax.Array | None
    next_action_mask: jax.Array | None
    episode_return: jax.Array
    episode_length: jax.Array
    env_state: Any
    info: dict[str, Any]

    @property
    def done(self) -> jax.Array:
        """Whether the episode ended, for either reason."""
        return self.terminated | self.truncated

    @property
    def endings(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The arguments of `episode_metrics`."""
        return self.done, self.episode_return, self.episode_length


def start_episode(env: Environment, key: jax.Array, policy: Any = None) -> Episode:
    """A new episode. Pass the policy if it has memory."""
    env_key, memory_key = jax.random.split(key)
    memory = () if policy is None else as_policy(policy, env).reset(memory_key)
    memory = jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), memory)
    return Episode(*env.reset(env_key), memory, jnp.zeros(()), jnp.int32(0))


def start_episodes(env: Environment, key: jax.Array, num_envs: int, policy: Any = None) -> Episode:
    """A batch of new episodes."""
    return jax.vmap(lambda key: start_episode(env, key, policy))(jax.random.split(key, num_envs))


def take_action(
    env: Environment, episode: Episode, action: Any, noise: Any
) -> tuple[Episode, Transition]:
    """Advance one episode by one step, and start the next if it ends. Memory is left alone."""
    step = env.step(episode.env_state, action, noise)
    info = dict(step.info)
    transition = Transition(
        observation=episode.observation,
        action=jnp.asarray(action),
        reward=step.reward,
        next_observation=info.pop("final_observation"),
        terminated=step.terminated,
        truncated=step.truncated,
        action_mask=env.action_mask(episode.env_state),
        next_action_mask=info.pop("final_action_mask"),
        episode_return=episode.reward_so_far + step.reward,
        episode_length=episode.length + 1,
        env_state=episode.env_state,
        info=info,
    )
    reward_so_far = jnp.where(transition.done, 0, transition.episode_return)
    length = jnp.where(transition.done, 0, transition.episode_length)
    return Episode(step.observation, step.state, episode.memory, reward_so_far, length), transition


def rollout(
    env: Environment,
    policy: Any,
    episodes: Episode,
    key: jax.Array,
    length: int,
    *,
    greedy: bool = False,
) -> tuple[Episode, Transition]:
    """Take `length` steps in each of a batch of episodes. Memory is reset when an episode ends.

    Returns:
        The episodes to go on from, and the transitions as [length, num_envs, ...].
    """
    policy = as_policy(policy, env)
    draws_ahead = hasattr(policy, "choose")
    num_envs = len(episodes.length)
    count = length * num_envs

    def advance(episode: Episode, noise: Any) -> tuple[Episode, Transition]:
        env_noise, policy_noise, memory_key = noise
        seen = (episode.memory, policy_noise, episode.observation)
        if draws_ahead:
            action, memory = policy.choose(*seen, env.action_mask(episode.env_state))
        else:
            action, memory = policy.act(*seen, episode.env_state, greedy=greedy)
        episode, transition = take_action(env, episode, action, env_noise)
        memory = jax.tree.map(
            lambda fresh, kept: jnp.where(transition.done, fresh, kept),
            policy.reset(memory_key),
            memory,
        )
        return episode._replace(memory=memory), transition

    env_key, policy_key, memory_key = jax.random.split(key, 3)
    if draws_ahead:
        policy_noise = None if greedy else policy.noise(policy_key, count)
    else:
        policy_noise = jax.random.split(policy_key, count)
    noise = (env.noise(env_key, count), policy_noise, jax.random.split(memory_key, count))
    noise = jax.tree.map(lambda x: x.reshape(length, num_envs, *x.shape[1:]), noise)
    return jax.lax.scan(jax.vmap(advance), episodes, noise)


def merge_time_and_envs(tree: Any) -> Any:
    """[T, num_envs, ...] as [T * num_envs, ...], for every leaf."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def episode_metrics(done: Any, returns: Any, lengths: Any) -> dict[str, jax.Array]:
    """The number of episodes that ended, and their mean return and length (NaN if none did)."""
    episodes = done.sum(dtype=jnp.int32)
    return {
        "episodes": episodes,
        "episode_return": jnp.where(done, returns, 0).sum() / episodes,
        "episode_length": jnp.where(done, lengths, 0).sum(dtype=float) / episodes,
    }
