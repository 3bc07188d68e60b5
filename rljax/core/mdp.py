"""Finite Markov decision processes: tables to solvers, and environments to learners."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core import mdp_discretization, mdp_function, mdp_sources, mdp_tables
from rljax.core.environment import Step
from rljax.core.fields import Static
from rljax.core.gymnasium_tables import read_gymnasium
from rljax.core.mdp_labels import Labels, Product
from rljax.core.random import as_key, bulk_keys
from rljax.core.spaces import Discrete
from rljax.core.struct import check_names, struct
from rljax.core.tables import pick, read


class MDPState(NamedTuple):
    """Where an episode of an MDP stands: the integer state, and the number of steps taken."""

    state: jax.Array
    time: jax.Array


@struct
class MDP:
    """A finite MDP, or a batch of them on the leading axes of every field.

    Build one with a `from_` constructor, and change it with `replace`. Tables with one entry per
    outcome are [..., S, A, S] when dense and [..., K, A, S] when sparse.

    Attributes:
        probabilities: The chance of each outcome.
        successors: The state that each outcome leads to. None when dense.
        terminated: Whether, or with what chance, each outcome ends the episode. None if none does.
        outcome_rewards: The reward of each outcome. None if it depends on the pair (s, a) alone.
        rewards: The expected reward, [..., S, A].
        mask: The allowed actions, [..., S, A]. None if all are.
        initial: The law of the first state, [..., S].
        time_limit: The steps after which an episode is truncated. Solvers ignore it.
        ending: The chance that the episode ends, [..., S, A]. Derived.
        branching: The most outcomes that any pair has. Derived.
        initial_cdf: The running sum of `initial`. Derived.
        labels: The names of the states and actions, if they have any. Static.
    """

    probabilities: jax.Array
    successors: jax.Array | None
    terminated: jax.Array | None
    outcome_rewards: jax.Array | None
    rewards: jax.Array
    mask: jax.Array | None
    initial: jax.Array
    discount: jax.Array
    time_limit: jax.Array
    ending: jax.Array
    branching: jax.Array
    initial_cdf: jax.Array
    labels: Static[Labels | None] = None

    # The call that built one of `rljax.problems`. It is no part of the pytree.
    recipe = None  # type: Any

    from_function = classmethod(mdp_function.from_function)  # type: Any
    from_scipy = classmethod(mdp_sources.from_scipy)  # type: Any
    from_quantecon = classmethod(mdp_sources.from_quantecon)  # type: Any
    from_mdptoolbox = classmethod(mdp_sources.from_mdptoolbox)  # type: Any
    from_pandas = classmethod(mdp_sources.from_pandas)  # type: Any
    from_transitions = classmethod(mdp_sources.from_transitions)  # type: Any
    from_env = classmethod(mdp_discretization.from_env)  # type: Any

    @staticmethod
    def from_dense(
        probabilities: Any,
        rewards: Any,
        discount: Any = 0.99,
        *,
        mask: Any = None,
        initial: Any = None,
        terminated: Any = None,
        terminal_states: Any = None,
        time_limit: Any = 200,
    ) -> "MDP":
        """An MDP from full tables. Leading axes broadcast against each other, as a batch.

        Args:
            probabilities: [..., S, A, S]. The rows of allowed actions sum to 1.
            rewards: [..., S, A], or [..., S, A, S] for one per outcome.
            discount: A number in [0, 1], or a batch of them.
            mask: bool [..., S, A], true for allowed actions. What the others hold is ignored.
            initial: [..., S]. Uniform over the states that are not terminal, by default.
            terminated: [..., S, A, S], true for the outcomes that end the episode, or their chance
                of doing so.
            terminal_states: bool [..., S]. Reaching one ends the episode, and its value is 0.
            time_limit: The steps after which an episode is truncated.

        >>> mdp = MDP.from_dense([[[1.0]]], [[1.0]], discount=[0.5, 0.9])
        >>> mdp.batch_shape, mdp.num_states, mdp.num_actions
        ((2,), 1, 1)
        """
        episode = {"discount": discount, "initial": initial, "time_limit": time_limit}
        tables = (None, probabilities, rewards, mask, terminated, terminal_states)
        return MDP(**mdp_tables.build(*tables, **episode))

    @staticmethod
    def from_sparse(
        successors: Any,
        probabilities: Any,
        rewards: Any,
        discount: Any = 0.99,
        *,
        mask: Any = None,
        initial: Any = None,
        terminated: Any = None,
        terminal_states: Any = None,
        time_limit: Any = 200,
    ) -> "MDP":
        """An MDP in which each action has at most K outcomes. It is never made dense.

        `successors` and `probabilities` are [..., S, A, K]. Successors may repeat; pad short rows
        with probability 0. The rest is as in `from_dense`, with K in place of the last S.
        """
        episode = {"discount": discount, "initial": initial, "time_limit": time_limit}
        tables = (successors, probabilities, rewards, mask, terminated, terminal_states)
        if successors is None:
            raise TypeError("successors must be an integer array [..., S, A, K], not None.")
        return MDP(**mdp_tables.build(*tables, **episode))

    @staticmethod
    def from_gymnasium(env: Any, discount: Any = 0.99, *, time_limit: Any = None) -> "MDP":
        """The sparse MDP of a Gymnasium environment that lists its table, such as Taxi-v4.

        States keep their numbers. The time limit is Gymnasium's if it has one, and otherwise 200.
        """
        tables = read_gymnasium(env)
        if time_limit is not None:
            tables["time_limit"] = time_limit
        return MDP.from_sparse(**tables, discount=discount)

    def replace(self, **changes: Any) -> "MDP":
        """A checked copy with some of the constructor's arguments changed, in its layout.

        One of `rljax.problems` also takes its own parameters, and is then built anew.
        """
        episode = {name: getattr(self, name) for name in ("discount", "initial", "time_limit")}
        tables = ["probabilities", "rewards", "mask", "terminated", "terminal_states"]
        tables += ["successors"] * self.is_sparse
        parameters = [] if self.recipe is None else self.recipe.keywords
        check_names("MDP", changes, dict.fromkeys([*episode, *tables, *parameters]))
        fields = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[:-1]}
        if changes.keys() <= episode.keys():
            mdp = MDP(**mdp_tables.with_episode(fields, **episode | changes), labels=self.labels)
            if self.recipe is not None:
                vars(mdp)["recipe"] = functools.partial(self.recipe, **changes)
            return mdp
        if changes.keys() - {*episode, *tables}:
            edits = {name: changes.pop(name) for name in tables if name in changes}
            return self.recipe(**changes).replace(**edits)
        if self.mask is not None and "mask" in changes and "probabilities" not in changes:
            mdp_tables.require_no_new_actions(self.mask, changes["mask"])
        mdp = MDP(**mdp_tables.build(**mdp_tables.arguments(fields) | episode | changes))
        fits = mdp.rewards.shape[-2:] == self.rewards.shape[-2:]
        return mdp.with_labels(self.labels if fits else None)

    def with_labels(self, labels: Labels | None) -> "MDP":
        """A copy whose states and actions have these names."""
        return dataclasses.replace(self, labels=labels)

    def index(self, state: Any = None, /, **variables: Any) -> int:
        """The number of a labelled state, as in `mdp.index(stock=3)`."""
        return self.names.states.number(variables or state)

    def table(self, result: Any) -> Any:
        """A solver's result, or values [..., S], as a pandas table indexed by labelled state."""
        return self.names.table(result)

    @property
    def names(self) -> Labels:
        """The labels, or else the plain numbers as labels."""
        states, actions = ("state", self.num_states), ("action", self.num_actions)
        return self.labels or Labels(Product.of(*states), Product.of(*actions))

    def __getitem__(self, index: Any) -> "MDP":
        """Members of a batch."""
        index = index if isinstance(index, tuple) else (index,)
        members = jnp.arange(self.discount.size).reshape(self.batch_shape)[index]
        rank = len(self.batch_shape)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[rank:])[members], self)

    __iter__ = None  # JAX clamps indices, so iterating by index would never end.

    def __repr__(self) -> str:
        if not hasattr(self.rewards, "shape"):
            return f"MDP({dataclasses.asdict(self)})"
        batch = f", batch_shape={self.batch_shape}" if self.batch_shape else ""
        form = "sparse" if self.is_sparse else "dense"
        return f"MDP({form}, num_states={self.num_states}, num_actions={self.num_actions}{batch})"

    @property
    def is_sparse(self) -> bool:
        """Whether the outcomes are listed by successor."""
        return self.successors is not None

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes that every field has."""
        return self.rewards.shape[:-2]

    @property
    def num_states(self) -> int:
        """S."""
        return self.rewards.shape[-2]

    @property
    def num_actions(self) -> int:
        """A."""
        return self.rewards.shape[-1]

    @property
    def action_space(self) -> Discrete:
        """The actions."""
        return Discrete(self.num_actions)

    @property
    def observation_space(self) -> Discrete:
        """The states, which are observed as they are."""
        return Discrete(self.num_states)

    def action_mask(self, state: Any) -> jax.Array:
        """The allowed actions, bool [A], in an integer state or an `MDPState`."""
        if self.mask is None:
            return jnp.ones(self.num_actions, bool)
        return read(self.mask, state.state if isinstance(state, MDPState) else state)

    def mask_lookup(self) -> Any:
        """For policies to keep: a pytree `(observation, state) -> mask`, or None if no masks."""
        return None if self.mask is None else jax.tree_util.Partial(_mask_row, self.mask)

    def reset(self, key: jax.Array) -> tuple[jax.Array, MDPState]:
        """The first observation and state of an episode."""
        if self.batch_shape:
            raise ValueError(
                f"This is a batch of MDPs, of shape {self.batch_shape}, but a run needs one. "
                "Take a member with mdp[i], or use jax.vmap."
            )
        state = self._start(jax.random.uniform(as_key(key)))
        return state, MDPState(state, jnp.int32(0))

    def noise(self, key: jax.Array, n: int) -> tuple[jax.Array, ...]:
        """Uniform numbers for `n` steps: for the outcome, its ending, and the next start."""
        is_random = self.probabilities.shape[0 if self.is_sparse else -1] > 1
        may_end = self.terminated is not None and self.terminated.dtype != bool
        return tuple(
            jax.random.uniform(key, (n,)) if is_needed else jnp.zeros(n)
            for key, is_needed in zip(bulk_keys(key, 3), (is_random, may_end, True), strict=True)
        )

    def step(self, state: Any, action: Any, noise: Any) -> Step:
        """Take an action, using one entry of `noise` or a key, and reset if the episode ends.

        `state` is an `MDPState` or an integer. An action that is not allowed earns NaN.
        """
        if not isinstance(noise, tuple):
            noise = tuple(x[0] for x in self.noise(noise, 1))
        here, time = state if isinstance(state, MDPState) else (state, jnp.int32(0))
        action = jnp.asarray(action)
        if action.shape or jnp.issubdtype(action.dtype, jnp.floating):
            raise TypeError(f"An MDP takes one integer action, not {action.dtype}{action.shape}.")

        def entry(table: jax.Array, outcome: Any) -> jax.Array:
            order = (outcome, action, here) if self.is_sparse else (here, action, outcome)
            return read(table, *order)

        outcome = pick(entry(self.probabilities, None), noise[0])
        reached = outcome if self.successors is None else entry(self.successors, outcome)
        if self.outcome_rewards is None:
            reward = read(self.rewards, here, action)
        else:
            reward = entry(self.outcome_rewards, outcome)
        allowed = (action >= 0) & (action < self.num_actions)
        if self.mask is not None:
            allowed &= read(self.mask, here, action)
        terminated = jnp.asarray(False)
        if self.terminated is not None:
            chance = entry(self.terminated, outcome)
            terminated = chance if chance.dtype == bool else noise[1] < chance

        truncated = time + 1 >= self.time_limit
        done = terminated | truncated
        following = MDPState(self._start(noise[2], done, reached), jnp.where(done, 0, time + 1))
        info = {"final_observation": reached, "final_action_mask": self.action_mask(reached)}
        reward = jnp.where(allowed, reward, jnp.nan)
        return Step(following.state, following, reward, terminated, truncated, info)

    def _start(self, uniform: jax.Array, wanted: Any = True, otherwise: Any = 0) -> jax.Array:
        """A first state, by a bisection that takes no step unless it is `wanted`.

        A `cond` around a search would, under `vmap`, copy the whole law at every step.
        """
        cdf = jax.lax.stop_gradient(self.initial_cdf)

        def narrow(search: Any) -> Any:
            _, low, high = search
            middle = (low + high) // 2
            is_past = read(cdf, middle) > uniform
            low = jnp.where(is_past, low, middle + 1)
            return low, low, jnp.where(is_past, middle, high)

        search = tuple(jnp.int32(x) for x in (otherwise, 0, jnp.where(wanted, len(cdf), 0)))
        return jax.lax.while_loop(lambda search: search[1] < search[2], narrow, search)[0]


def _mask_row(mask: jax.Array, observation: Any, state: Any) -> jax.Array:
    return mask[observation]
