"""Whole episodes under a fixed policy, as pure functions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.rollout import Transition, rollout, start_episodes

# Steps between tests of whether all episodes have ended.
_BLOCK = 25
# An environment that ignores its own time limit must not hang its caller.
_GRACE_STEPS = 100_000


class Returns(NamedTuple):
    """The undiscounted return of each episode, and whether it took a forbidden action."""

    returns: jax.Array
    broke_mask: jax.Array


class Paths(NamedTuple):
    """Whole episodes as [episodes, T, ...]. Past an episode's end, `valid` is false and all is 0.

    `states` and `observations` are those in which each action was taken, and `next_observations`
    those that it led to.
    """

    states: Any
    observations: Any
    actions: jax.Array
    rewards: jax.Array
    next_observations: Any
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, Any]
    valid: jax.Array

    @property
    def returns(self) -> jax.Array:
        """The undiscounted return of each episode."""
        return self.rewards.sum(axis=1)


def in_first_episode(done: jax.Array) -> jax.Array:
    """Which steps of [T, ...] come no later than the first end."""
    return jnp.cumsum(done, axis=0) - done == 0


def _is_forbidden(steps: Transition) -> jax.Array:
    if steps.action_mask is None:
        return jnp.zeros_like(steps.terminated)
    actions = steps.action.reshape(steps.reward.shape).astype(int)
    chosen = jax.nn.one_hot(actions, steps.action_mask.shape[-1], dtype=bool)
    return ~(chosen & steps.action_mask).any(-1)


def episode_returns(
    env: Environment, policy: Any, key: jax.Array, episodes: int, greedy: bool = True
) -> Returns:
    """Run each episode to its end, so that short ones get no extra weight.

    An episode that breaks the action mask, or never ends, returns NaN.
    """
    start_key, key = jax.random.split(key)

    def unfinished(carry: Any) -> jax.Array:
        block, _, running, _ = carry
        return running.any() & (block * _BLOCK - _GRACE_STEPS < env.time_limit)

    def run_block(carry: Any) -> Any:
        block, batch, running, (returns, broke_mask) = carry
        block_key = jax.random.fold_in(key, block)
        batch, steps = rollout(env, policy, batch, block_key, _BLOCK, greedy=greedy)
        counts = running[None] & in_first_episode(steps.done)
        returns += jnp.where(counts, steps.reward, 0).sum(0)
        broke_mask |= (counts & _is_forbidden(steps)).any(0)
        return block + 1, batch, running & ~steps.done.any(0), Returns(returns, broke_mask)

    nothing = Returns(jnp.zeros(episodes), jnp.zeros(episodes, bool))
    start = (0, start_episodes(env, start_key, episodes, policy), jnp.ones(episodes, bool), nothing)
    _, _, running, (returns, broke_mask) = jax.lax.while_loop(unfinished, run_block, start)
    return Returns(jnp.where(running | broke_mask, jnp.nan, returns), broke_mask)


def episode_paths(
    env: Environment, policy: Any, key: jax.Array, episodes: int, length: int, greedy: bool = True
) -> Paths:
    """Record the first `length` steps of each episode. Differentiable where the environment is."""
    start_key, key = jax.random.split(key)
    batch = start_episodes(env, start_key, episodes, policy)
    _, steps = rollout(env, policy, batch, key, length, greedy=greedy)
    valid = in_first_episode(steps.done)
    space = env.action_space
    actions = steps.action
    if steps.action_mask is None:
        actions = jax.vmap(jax.vmap(space.clip))(actions.reshape(*valid.shape, *space.shape))

    def by_episode(x: jax.Array) -> jax.Array:
        keep = valid.reshape(*valid.shape, *[1] * (x.ndim - 2))
        return jnp.where(keep, x, jnp.zeros_like(x)).swapaxes(0, 1)

    paths = Paths(
        states=steps.env_state,
        observations=steps.observation,
        actions=actions,
        rewards=jnp.where(_is_forbidden(steps), jnp.nan, steps.reward),
        next_observations=steps.next_observation,
        terminated=steps.terminated,
        truncated=steps.truncated,
        info=steps.info,
        valid=valid,
    )
    return jax.tree.map(by_episode, paths)
