"""Policies that search at every step."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.fields import NonNegative, Size
from rljax.core.mdp import MDP
from rljax.core.random import as_key
from rljax.core.struct import struct
from rljax.search import model
from rljax.search import tree as trees
from rljax.search.exhaustive import expectimax
from rljax.search.monte_carlo import Found, mcts


def _root(env: Any, observation: Any, env_state: Any) -> Any:
    """An MDP's state is observed, so it can be a model of any environment with such states."""
    return model.as_state(env, observation if isinstance(env, MDP) else env_state)


class Memory(NamedTuple):
    """The last search's tree, and the action that was taken from its root."""

    tree: trees.Tree
    action: jax.Array


@struct
class MCTSPolicy:
    """Runs `mcts` in the model `env` at every step. Its fields are that function's arguments.

    It takes the most visited action, or when not greedy draws one in proportion to the visits.

    Attributes:
        reuse: Whether to go on from the subtree of the last search, of which it keeps up to
            `simulations` nodes. With `max_depth` it never does, as the horizon has moved.
    """

    env: Any
    simulations: Size = 512
    value: Any = None
    prior: Any = None
    exploration: NonNegative = 1.0
    backup: Literal["mean", "max"] | None = None
    max_depth: Size | None = None
    reuse: bool = True

    def __post_init__(self) -> None:
        model.check_model(self.env)
        vars(self).update(
            value=model.as_lookup("value", self.value, self.env, ()),
            prior=model.as_lookup("prior", self.prior, self.env, (self.env.action_space.n,)),
        )

    def reset(self, key: jax.Array) -> Memory | None:
        """An empty tree."""
        if not self.reuse or self.max_depth is not None:
            return None
        state = _root(self.env, *self.env.reset(key))
        sizes = (self.simulations + 2, self.env.action_space.n)
        return Memory(trees.empty(state, *sizes, self.prior is not None), jnp.int32(0))

    def search(self, memory: Any, key: Any, observation: Any, env_state: Any = None) -> Found:
        """The whole search behind the next action. Its visits can teach a prior."""
        state = _root(self.env, observation, env_state)
        tree = None if memory is None else trees.descend(*memory, state)
        names = ("simulations", "value", "prior", "exploration", "backup", "max_depth")
        return mcts(
            self.env, key, state, tree=tree, **{name: getattr(self, name) for name in names}
        )

    def act(
        self, memory: Any, key: Any, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Memory | None]:
        """An allowed action, and the tree."""
        search_key, action_key = jax.random.split(as_key(key))
        found = self.search(memory, search_key, observation, env_state)
        action = found.action
        if not greedy:
            action = jax.random.categorical(action_key, jnp.log(found.visits)).astype(jnp.int32)
        if memory is None:
            return action, None
        return action, Memory(trees.resize(found.tree, memory.tree.capacity), action)


@struct
class ExpectimaxPolicy:
    """Runs `expectimax` in the model `env` at every step. Its fields are that function's."""

    env: Any
    depth: Size = 3
    value: Any = None
    samples: Size | None = None

    def __post_init__(self) -> None:
        model.check_model(self.env)
        vars(self)["value"] = model.as_lookup("value", self.value, self.env, ())

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(
        self, memory: Any, key: Any, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Any]:
        """The best action, and the memory unchanged. -1, which no mask allows, if it gave up."""
        state = _root(self.env, observation, env_state)
        found = expectimax(
            self.env, state, self.depth, value=self.value, samples=self.samples, key=key
        )
        return jnp.where(found.converged, found.action, -1), memory
