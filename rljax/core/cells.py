"""A field as one of its cells sees it, and a cell's policy applied to the whole field.

An environment has cells if its actions are a `Box` whose first axis runs over them, as does that
of its observations. `info["cell_rewards"]` may give each its own reward, with the environment's
reward as their mean. Without it, they all share that reward.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import is_concrete
from rljax.core.environment import Step
from rljax.core.fields import Size
from rljax.core.policies import as_observation
from rljax.core.spaces import Box, Discrete, is_space
from rljax.core.struct import struct


@struct
class CellPolicy:
    """One policy, applied to each cell's own observation. It serves a grid of any size.

    Attributes:
        choices: The action that each of a discrete policy's choices stands for, or None.
        cells: How many memories `reset` makes, if the policy has memory.
    """

    policy: Any
    choices: Any
    cells: Size

    def __call__(self, observation: Any) -> jax.Array:
        """The best action of every cell."""
        key = jax.random.key(0)
        return self.act(self.reset(key), key, as_observation(observation), None)[0]

    def reset(self, key: jax.Array) -> Any:
        """The memory of every cell."""
        return jax.vmap(self.policy.reset)(jax.random.split(key, self.cells))

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Any]:
        """The actions of all cells, and their new memories."""

        def act(memory: Any, key: jax.Array, seen: Any) -> tuple[Any, Any]:
            return self.policy.act(memory, key, seen, None, greedy=greedy)

        keys = jax.random.split(key, len(jax.tree.leaves(observation)[0]))
        actions, memory = jax.vmap(act)(memory, keys, observation)
        return actions if self.choices is None else jnp.asarray(self.choices)[actions], memory


class CellState(NamedTuple):
    """The whole simulation, what all its cells observe, and which of them this one is."""

    whole: Any
    observations: Any
    position: Any


@struct
class Cell:
    """An ordinary environment, in which the agent is one cell of `env`, drawn for each episode.

    The other cells follow `others`. A learner steps its `num_envs` environments under `vmap`, and
    there each run of `group` neighbours in the batch shares one simulation, as different cells of
    it. So one step of the solver gives `group` transitions, and the learner need not know.
    """

    env: Any
    others: CellPolicy | None
    choices: Any
    num_envs: Size
    group: Size

    @property
    def discount(self) -> Any:
        """That of the whole."""
        return self.env.discount

    @property
    def time_limit(self) -> Any:
        """That of the whole."""
        return self.env.time_limit

    @property
    def action_space(self) -> Any:
        """One cell's."""
        if self.choices is not None:
            return Discrete(len(self.choices))
        return _of_one_cell(self.env.action_space)

    @property
    def observation_space(self) -> Any:
        """One cell's. It is `Discrete` if each cell observes one integer, from 0 to a bound."""
        space, seen = self.env.observation_space, _observation_shapes(self.env)
        is_integer = isinstance(space, Box) and seen.dtype.kind in "iu" and seen.ndim == 1
        if is_integer and np.all(space.low == 0) and np.isfinite(space.high).all():
            return Discrete(int(space.high.max()) + 1)
        return jax.tree.map(_of_one_cell, space, is_leaf=is_space)

    def for_all_cells(self, policy: Any) -> CellPolicy:
        """A policy for this environment as a policy for the whole."""
        return CellPolicy(policy, self.choices, count_cells(self.env))

    def action_mask(self, state: Any) -> jax.Array | None:
        """Every choice is allowed."""
        return None if self.choices is None else jnp.ones(len(self.choices), bool)

    def mask_lookup(self) -> None:
        """There are no masks."""

    def noise(self, key: jax.Array, n: int) -> jax.Array:
        """A key for each of `n` steps."""
        return jax.random.split(key, n)

    def reset(self, key: jax.Array) -> tuple[Any, CellState]:
        """The first observation and state of an episode."""
        return _in_groups(_reset, self, key, key)

    def step(self, state: CellState, action: Any, noise: jax.Array) -> Step:
        """Advance the whole simulation, with this action in this cell."""
        return _in_groups(_step, self, (*state[:2], noise), (state.position, jnp.asarray(action)))


def count_cells(env: Any) -> int:
    """The number of cells, after checking that the environment has them."""
    space = env.action_space
    actions = space.shape if isinstance(space, Box) and space.shape else ()
    seen = [leaf.shape for leaf in jax.tree.leaves(_observation_shapes(env))]
    if not actions or any(shape[:1] != actions[:1] for shape in seen):
        raise ValueError(
            "One agent per cell needs a Box of actions [cells, ...] and observations [cells, ...], "
            f"but this environment has actions {actions or space} and observations {seen}."
        )
    if is_concrete(space) and any(np.any(x != x[:1]) for x in (space.low, space.high)):
        raise ValueError("Cells that share a policy must have the same bounds on their actions.")
    return actions[0]


def _observation_shapes(env: Any) -> Any:
    return jax.eval_shape(lambda key: env.reset(key)[0], jax.random.key(0))


def _of_one_cell(space: Box) -> Box:
    shape = space.low.shape[1:]
    return Box(space.low.min(0), space.high.max(0), shape)


def _positions(cell: Cell, key: jax.Array, members: int) -> jax.Array:
    """Evenly spread from a random one, so that every cell is as likely."""
    cells = count_cells(cell.env)
    spread = jnp.asarray(np.arange(members) * cells // members, jnp.int32)
    return (jax.random.randint(key, (), 0, cells, jnp.int32) + spread) % cells


def _at(positions: jax.Array, tree: Any) -> Any:
    return jax.tree.map(lambda x: x[positions], tree)


def _copies(count: int, tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *jnp.shape(x))), tree)


def _reset(cell: Cell, key: jax.Array, members: jax.Array) -> tuple[Any, CellState]:
    key, position_key = jax.random.split(key)
    observations, whole = cell.env.reset(key)
    positions = _positions(cell, position_key, len(members))
    copies = _copies(len(members), (whole, observations))
    return _at(positions, observations), CellState(copies[0], copies[1], positions)


def _step(cell: Cell, shared: Any, own: Any) -> Step:
    (whole, observations, key), (positions, chosen) = shared, own
    key, position_key = jax.random.split(key)
    shape, members = cell.env.action_space.shape, len(positions)
    actions = jnp.zeros(shape)
    if members < shape[0] and cell.others is not None:
        actions = cell.others(observations).reshape(shape).astype(float)
    chosen = chosen if cell.choices is None else jnp.asarray(cell.choices)[chosen]
    actions = actions.at[positions].set(chosen.reshape(members, *shape[1:]).astype(float))
    step = cell.env.step(whole, actions, key)

    rewards = jnp.asarray(step.info.get("cell_rewards", jnp.full(shape[0], step.reward)), float)
    if rewards.shape != shape[:1]:
        raise ValueError(f'info["cell_rewards"] has shape {rewards.shape}, not {shape[:1]}.')
    done = step.terminated | step.truncated
    following = jnp.where(done, _positions(cell, position_key, members), positions)
    whole, observations, terminated, truncated, mask = _copies(
        members,
        (step.state, step.observation, step.terminated, step.truncated, cell.action_mask(None)),
    )
    final = _at(positions, step.info["final_observation"])
    return Step(
        _at(following, step.observation),
        CellState(whole, observations, following),
        rewards[positions],
        terminated,
        truncated,
        {"final_observation": final, "final_action_mask": mask},
    )


def _in_groups(function: Callable[..., Any], cell: Cell, shared: Any, own: Any) -> Any:
    """Call `function(cell, shared, own)`, whose `own` and results have an axis over a group.

    A lone call is a group of one. Under the learner's `vmap`, each group takes `shared` from its
    first member.
    """

    def alone(cell: Cell, shared: Any, own: Any) -> Any:
        return jax.tree.map(lambda x: x[0], function(cell, shared, _copies(1, own)))

    def together(size: int, is_batched: Any, *arguments: Any) -> Any:
        if size != cell.num_envs or any(jax.tree.leaves(is_batched[0])):
            axes = jax.tree.map(lambda batched: 0 if batched else None, tuple(is_batched))
            results = jax.vmap(alone, axes)(*arguments)
        else:
            shared, own = jax.tree.map(
                lambda x, batched: x if batched else _copies(size, x),
                arguments[1:],
                tuple(is_batched[1:]),
            )
            shared = jax.tree.map(lambda x: x[:: cell.group], shared)
            own = jax.tree.map(lambda x: x.reshape(-1, cell.group, *x.shape[1:]), own)
            results = jax.vmap(function, (None, 0, 0))(arguments[0], shared, own)
            results = jax.tree.map(lambda x: x.reshape(size, *x.shape[2:]), results)
        return results, jax.tree.map(lambda _: True, results)

    if cell.group == 1:
        return alone(cell, shared, own)
    call = jax.custom_batching.custom_vmap(alone)
    call.def_vmap(together)
    return call(cell, shared, own)
