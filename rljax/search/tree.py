"""The tree that Monte Carlo tree search grows, as arrays of fixed size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.tables import read, write
from rljax.search.model import same_state

# Node 0 is the root, and no one's child. So 0 also stands for "no child".
NONE = 0
VISITS, MEAN = 0, 1


class Tree(NamedTuple):
    """Up to N nodes, each later than its parent. An action has a child for each outcome seen.

    An outcome that ends the episode has no node, so nothing can be expanded below it.

    Attributes:
        statistics: [N, 2, A], the visits of each action and its mean return.
        children: [N, A], the newest child of each action.
        siblings: [N], the next older child of the same action.
        estimates: [N], the value that each node was given as a leaf.
        priors: [N, A], or None.
        returns: The least and the greatest return seen, which set the scale of exploration.
    """

    states: Any
    statistics: jax.Array
    children: jax.Array
    siblings: jax.Array
    parents: jax.Array
    estimates: jax.Array
    priors: jax.Array | None
    size: Any
    returns: Any

    @property
    def capacity(self) -> int:
        """N."""
        return len(self.parents)

    def state(self, node: Any) -> Any:
        """The state of a node."""
        return jax.tree.map(lambda x: read(x, node), self.states)

    def find(self, node: Any, action: Any, state: Any) -> tuple[jax.Array, jax.Array]:
        """The child that has this state, or NONE, and how many others were passed."""

        def is_other(carry: Any) -> jax.Array:
            return (carry[0] != NONE) & ~same_state(self.state(carry[0]), state)

        start = (read(self.children, node, action), jnp.int32(0))
        return jax.lax.while_loop(is_other, lambda c: (read(self.siblings, c[0]), c[1] + 1), start)

    def child(self, node: Any, action: Any, index: Any) -> jax.Array:
        """One of an action's children, counting from the newest."""
        newest = read(self.children, node, action)
        return jax.lax.fori_loop(0, index, lambda _, child: read(self.siblings, child), newest)


def empty(state: Any, capacity: int, num_actions: int, has_prior: bool) -> Tree:
    """A tree with no nodes, for states like this one."""
    links = jnp.zeros(capacity, jnp.int32)
    return Tree(
        states=jax.tree.map(lambda x: jnp.broadcast_to(x, (capacity, *jnp.shape(x))), state),
        statistics=jnp.zeros((capacity, 2, num_actions)),
        children=jnp.zeros((capacity, num_actions), jnp.int32),
        siblings=links,
        parents=links,
        estimates=jnp.zeros(capacity),
        priors=jnp.zeros((capacity, num_actions)) if has_prior else None,
        size=jnp.int32(0),
        returns=(jnp.array(jnp.inf, float), jnp.array(-jnp.inf, float)),
    )


def resize(tree: Tree, capacity: int) -> Tree:
    """The same tree in arrays of another size. If it does not fit, it loses its newest nodes."""

    def fit(table: jax.Array) -> jax.Array:
        spare = jnp.broadcast_to(table[0], (max(0, capacity - len(table)), *table.shape[1:]))
        return jnp.concatenate([table[:capacity], spare])

    if capacity < tree.capacity:
        # Lists run from the newest child, so the nodes that go are at their heads.
        children = jax.lax.while_loop(
            lambda heads: (heads >= capacity).any(),
            lambda heads: jnp.where(heads >= capacity, tree.siblings[heads], heads),
            tree.children,
        )
        tree = tree._replace(children=children)
    tables = jax.tree.map(fit, tree._replace(size=None, returns=None))
    return _truncated(tables._replace(returns=tree.returns), jnp.minimum(tree.size, capacity))


def _truncated(tree: Tree, size: jax.Array) -> Tree:
    is_used = jnp.arange(tree.capacity) < size
    return tree._replace(
        statistics=jnp.where(is_used[:, None, None], tree.statistics, 0),
        children=jnp.where(is_used[:, None], tree.children, NONE),
        size=size.astype(jnp.int32),
    )


@jax.jit
def descend(tree: Tree, action: Any, state: Any) -> Tree:
    """What lies below the outcome `state` of the root's `action`. Empty if it was never seen."""
    root, _ = tree.find(0, action, state)

    # Each round doubles the reach of the search for the new root among a node's ancestors.
    def climb(_: Any, carry: Any) -> Any:
        is_kept, ancestors = carry
        return is_kept | is_kept[ancestors], ancestors[ancestors]

    nodes = jnp.arange(tree.capacity, dtype=jnp.int32)
    start = (nodes == root, tree.parents)
    is_kept, _ = jax.lax.fori_loop(0, tree.capacity.bit_length(), climb, start)
    is_kept &= (nodes < tree.size) & (root != NONE)
    renumbered = jnp.where(is_kept, jnp.cumsum(is_kept, dtype=jnp.int32) - 1, NONE)
    (kept,) = jnp.nonzero(is_kept, size=tree.capacity)
    links = {name: renumbered[getattr(tree, name)] for name in ("children", "siblings", "parents")}
    tables = jax.tree.map(lambda x: x[kept], tree._replace(size=None, returns=None, **links))
    return _truncated(tables._replace(returns=tree.returns), is_kept.sum())


def with_node(tree: Tree, node: Any, state: Any, estimate: Any, prior: Any) -> Tree:
    """Fill in a node, which nothing links to yet."""
    return tree._replace(
        states=jax.tree.map(lambda table, x: write(table, x, node), tree.states, state),
        estimates=write(tree.estimates, estimate, node),
        priors=None if tree.priors is None else write(tree.priors, prior, node),
    )
