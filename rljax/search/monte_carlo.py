"""Monte Carlo tree search: UCT (Kocsis and Szepesvári, 2006), or PUCT when there is a prior."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.backend import as_one_kernel
from rljax.core.checks import as_size, unknown
from rljax.core.fields import NON_NEGATIVE
from rljax.core.mdp import MDP, MDPState
from rljax.core.random import as_key
from rljax.core.tables import first_largest, largest, pick, read, total, write
from rljax.search import model
from rljax.search import tree as trees
from rljax.search.tree import MEAN, NONE, VISITS, Tree

# A rollout ends once rewards count for less than this.
_NEGLIGIBLE = 1e-3
_ACTION, _OUTCOME = 2, 3  # Streams of draws, after those of an MDP's step.


class Found(NamedTuple):
    """The result of a search.

    Attributes:
        action: The most visited action. Of several, the one of the greatest value.
        q_values: [A], the estimate for each action. -inf for one that is masked or untried.
        visits: [A], the simulations that began with each action, those of a reused tree included.
        depth: The mean number of steps that a simulation took inside the tree.
        tree: For `subtree`.
    """

    action: jax.Array
    q_values: jax.Array
    visits: jax.Array
    depth: jax.Array
    tree: Tree


def mcts(
    env: Any,
    key: Any,
    state: Any,
    *,
    simulations: int = 512,
    value: Any = None,
    prior: Any = None,
    exploration: Any = 1.0,
    backup: str | None = None,
    max_depth: int | None = None,
    tree: Tree | None = None,
) -> Found:
    """Search for the best action in a state of an MDP, or of an `Env` with discrete actions.

    Each simulation walks down the tree by Q + exploration · spread · sqrt(log N / n), untried
    actions first, adds a node, estimates its value, and updates the path. `spread` is the range
    of the returns so far, so the units of reward do not matter. Time limits are ignored.

    Args:
        value: `state -> value`, or on an MDP a table, in place of random rollouts.
        prior: `state -> probabilities [A]`, or a table. The bonus is then
            exploration · spread · prior · sqrt(1 + N) / (1 + n).
        backup: What a node is worth: the "mean" of its returns, or the "max" of its actions'
            values. The mean counts exploration against a node, and can spoil a good `value`. The
            max is optimistic about lucky rollouts. So by default "max" with `value`, else "mean".
        max_depth: Look no further than this many steps. What follows is worth `value`, or 0.
        tree: An earlier tree or a `subtree` of one, to go on from, if its root is `state`.

    >>> mdp = MDP.from_dense([[[1.0], [1.0]]], [[0.0, 1.0]], discount=0.5)
    >>> int(mcts(mdp, 0, state=0, simulations=64).action)
    1
    """
    state = model.as_state(env, state)
    if backup is None:
        backup = "mean" if value is None else "max"
    if backup not in ("mean", "max"):
        raise ValueError(unknown("backup", backup, ["mean", "max"]))
    if tree is not None and (tree.priors is None) != (prior is None):
        raise ValueError(
            "A tree that is reused needs a prior if, and only if, it was grown with one."
        )
    value = model.as_lookup("value", value, env, ())
    prior = model.as_lookup("prior", prior, env, () if prior is None else (env.action_space.n,))
    max_depth = None if max_depth is None else as_size("max_depth", max_depth)
    rules = _Rules(env, value, prior, NON_NEGATIVE.cast("exploration", exploration))
    return _mcts(
        rules, as_key(key), state, tree, as_size("simulations", simulations), backup, max_depth
    )


def subtree(found: Found, action: Any, state: Any) -> Tree:
    """What a search already knows of the `state` that `action` led to, for `mcts(tree=...)`."""
    return trees.descend(found.tree, action, state.state if isinstance(state, MDPState) else state)


class _Rules(NamedTuple):
    env: Any
    value: Any
    prior: Any
    exploration: Any
    seed: Any = None

    def choose(self, tree: Tree, node: Any, state: Any, count: Any) -> jax.Array:
        """The allowed action of the highest upper confidence bound."""
        visits, means = read(tree.statistics, node)
        mask, (least, greatest) = self.env.action_mask(state), tree.returns
        scale = self.exploration * jnp.where(greatest > least, greatest - least, 1)
        if tree.priors is None:
            bonus = scale * jnp.sqrt(jnp.log(total(visits)) / visits)
            scores = jnp.where(visits > 0, means + bonus, jnp.inf)
        else:
            bonus = scale * read(tree.priors, node) * jnp.sqrt(1 + total(visits)) / (1 + visits)
            usual = (read(tree.estimates, node) + total(visits * means)) / (1 + total(visits))
            scores = jnp.where(visits > 0, means, usual) + bonus
        scores = jnp.where(mask, scores, -jnp.inf)
        # Written so that a NaN ties with everything, and the mask still holds.
        return self.random_action(mask & ~(scores < largest(scores)), count)

    def random_action(self, mask: jax.Array, count: Any) -> jax.Array:
        return pick(mask.astype(float), model.uniform(self.seed, count, _ACTION))

    def priors(self, state: Any) -> jax.Array | None:
        """The prior, shared out among the allowed actions."""
        if self.prior is None:
            return None
        mask, weights = self.env.action_mask(state), jnp.asarray(self.prior(state), float)
        if weights.shape != mask.shape:
            raise ValueError(f"prior must return shape {mask.shape}, not {weights.shape}.")
        weights = jnp.where(mask, weights + jnp.finfo(weights.dtype).tiny, 0)
        return weights / total(weights)

    def estimate(self, state: Any, ended: Any, steps: Any, count: Any) -> tuple[jax.Array, Any]:
        """A leaf's value, by `value` or by a random rollout of at most `steps`, and the count."""
        if self.value is not None:
            return jnp.where(ended, 0, jnp.asarray(self.value(state), float).reshape(())), count

        def step(carry: Any) -> Any:
            state, earned, weight, left, count = carry
            action = self.random_action(self.env.action_mask(state), count)
            state, reward, ended = model.transition(self.env, state, action, self.seed, count)
            following = jnp.where(ended, 0, weight * self.env.discount)
            return state, earned + weight * reward, following, left - 1, count + 1

        start = (state, jnp.zeros(()), jnp.where(ended, 0, jnp.ones(())), steps, count)
        end = jax.lax.while_loop(lambda c: (c[2] > _NEGLIGIBLE) & (c[3] > 0), step, start)
        return end[1], end[-1]


def _worth(row: jax.Array, estimate: jax.Array, mask: jax.Array) -> jax.Array:
    """The best of a node's actions. One that is untried may be as good as the node's estimate."""
    visits, means = row
    return largest(jnp.where(visits > 0, means, jnp.where(mask, estimate, -jnp.inf)))


class _Walk(NamedTuple):
    """A simulation on its way down. `path` holds the node, action and reward of each step."""

    path: tuple[jax.Array, jax.Array, jax.Array]
    depth: Any
    node: Any
    state: Any
    ended: Any
    count: Any


def _select(rules: _Rules, tree: Tree, path: Any, count: Any) -> _Walk:
    """Walk down until the episode ends, an outcome is new, or the path is full."""

    def step(walk: _Walk) -> _Walk:
        action = rules.choose(tree, walk.node, walk.state, walk.count)
        state, reward, ended = model.transition(
            rules.env, walk.state, action, rules.seed, walk.count
        )
        child, others = tree.find(walk.node, action, state)
        if not isinstance(rules.env, MDP):
            # Progressive widening: if outcomes never repeat, the tree must still grow deeper.
            visits = read(tree.statistics, walk.node, VISITS, action)
            is_crowded = (child == NONE) & (others**2 > 4 * visits)
            index = (model.uniform(rules.seed, walk.count, _OUTCOME) * others).astype(jnp.int32)
            old = tree.child(walk.node, action, jnp.where(is_crowded, index, 0))
            child = jnp.where(is_crowded, old, child)
            state = jax.tree.map(lambda x, y: jnp.where(is_crowded, x, y), tree.state(old), state)
        taken = (walk.node, action, reward)
        path = jax.tree.map(lambda table, x: write(table, x, walk.depth), walk.path, taken)
        return _Walk(
            path, walk.depth + 1, jnp.where(ended, NONE, child), state, ended, walk.count + 1
        )

    def continues(walk: _Walk) -> jax.Array:
        return ((walk.node != NONE) | (walk.depth == 0)) & (walk.depth < len(walk.path[0]))

    start = _Walk(path, jnp.int32(0), jnp.int32(0), tree.state(0), jnp.array(False), count)
    return jax.lax.while_loop(continues, step, start)


def _expand(rules: _Rules, tree: Tree, walk: _Walk, estimate: Any) -> Tree:
    """Add the walk's last state as a child. Its slot is always filled, and linked if wanted."""
    parent, action = (read(table, walk.depth - 1) for table in walk.path[:2])
    is_new = ~walk.ended & (walk.depth < len(walk.path[0]))
    older = read(tree.children, parent, action)
    tree = trees.with_node(tree, tree.size, walk.state, estimate, rules.priors(walk.state))
    siblings = write(tree.siblings, older, tree.size)
    # Reading back what was just written orders the two writes, and so XLA copies no table.
    newest = jnp.where(is_new, tree.size, read(siblings, tree.size))
    return tree._replace(
        children=write(tree.children, newest, parent, action),
        siblings=siblings,
        parents=write(tree.parents, parent, tree.size),
        size=tree.size + is_new,
    )


def _back_up(tree: Tree, walk: _Walk, estimate: Any, env: Any, backup: str) -> Tree:
    """Average the return into each step of the path, from the last to the first."""

    # A row is written at the top of the next step, or XLA would copy the table.
    def step(carry: Any) -> Any:
        statistics, pending, depth, below, (least, greatest) = carry
        statistics = write(statistics, *pending)
        node, action, reward = (read(table, depth - 1) for table in walk.path)
        old = read(statistics, node)
        target, is_taken = reward + env.discount * below, jnp.arange(old.shape[1]) == action
        visits = old[VISITS] + is_taken
        means = old[MEAN] + jnp.where(is_taken, (target - old[MEAN]) / visits, 0)
        new, below = jnp.stack([visits, means]), target
        if backup == "max":
            # The return that, averaged in above, replaces this node's old worth by its new one.
            known = read(tree.estimates, node), env.action_mask(tree.state(node))
            before, after = _worth(old, *known), _worth(new, *known)
            below, target = after + total(visits) * (after - before), read(means, action)
        returns = (jnp.minimum(least, target), jnp.maximum(greatest, target))
        return statistics, (new, node), depth - 1, below, returns

    unused = (jnp.zeros_like(tree.statistics[0]), jnp.int32(tree.capacity - 1))
    start = (tree.statistics, unused, walk.depth, estimate, tree.returns)
    statistics, pending, _, _, returns = jax.lax.while_loop(lambda c: c[2] > 0, step, start)
    return tree._replace(statistics=write(statistics, *pending), returns=returns)


@functools.partial(jax.jit, static_argnames=("simulations", "backup", "max_depth"))
def _mcts(
    rules: _Rules, key: Any, state: Any, tree: Any, simulations: int, backup: str, max_depth: Any
) -> Found:
    env, rules = rules.env, rules._replace(seed=model.seed_of(key))
    state = model.with_types(env, state)
    if tree is None:
        tree = trees.empty(state, simulations + 2, env.action_space.n, rules.prior is not None)
    else:
        tree = tree._replace(size=jnp.where(model.same_state(tree.state(0), state), tree.size, 0))
        tree = trees.resize(tree, tree.capacity + simulations)

    def estimate(state: Any, ended: Any, depth: Any, count: Any) -> Any:
        steps = env.time_limit if max_depth is None else max_depth - depth
        return rules.estimate(state, ended, jnp.asarray(steps, jnp.int32), count)

    def simulate(_: Any, carry: Any) -> Any:
        tree, path, count, steps = carry
        walk = _select(rules, tree, path, count)
        leaf, count = estimate(walk.state, walk.ended, walk.depth, walk.count)
        tree = _back_up(_expand(rules, tree, walk, leaf), walk, leaf, env, backup)
        return tree, walk.path, count, steps + walk.depth

    def search() -> tuple[Tree, jax.Array]:
        first, count = estimate(state, False, 0, jnp.uint32(0))
        first = jnp.where(tree.size > 0, tree.estimates[0], first)
        rooted = trees.with_node(tree, 0, state, first, rules.priors(state))
        path = tuple(
            jnp.zeros(max_depth or tree.capacity, kind) for kind in ("int32", "int32", float)
        )
        start = (rooted._replace(size=jnp.maximum(tree.size, 1)), path, count, jnp.zeros(()))
        grown, _, _, steps = jax.lax.fori_loop(0, simulations, simulate, start)
        return grown, steps

    grown, steps = as_one_kernel(search)
    visits, means = grown.statistics[0]
    q_values = jnp.where(visits > 0, means, -jnp.inf)
    action = first_largest(jnp.where(visits == visits.max(), q_values, -jnp.inf))
    return Found(action, q_values, visits.astype(jnp.int32), steps / simulations, grown)
