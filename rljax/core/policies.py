"""The policy protocol, and the policies that tables, networks and plain functions make."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from rljax.core.checks import as_numbers, is_concrete, require
from rljax.core.distributions import Categorical, Distribution, Gaussian
from rljax.core.environment import Environment
from rljax.core.fields import as_pytree_callable
from rljax.core.mdp_tables import require_distribution
from rljax.core.observations import Encoder
from rljax.core.random import as_key
from rljax.core.spaces import Box, Discrete
from rljax.core.struct import as_pytree, struct


class Policy(Protocol):
    """A pytree that chooses actions, and may remember things within an episode.

    A policy may also offer `noise(key, n)` and `choose(memory, noise, observation, mask)`, as
    `StochasticPolicy` does. Rollouts then draw its randomness ahead, which is faster.
    """

    def reset(self, key: jax.Array) -> Any:
        """The memory at the start of an episode."""

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[Any, Any]:
        """An action, the best one if `greedy`, and the new memory."""


class StochasticPolicy:
    """The protocol, and its shorthands, for a policy that is a distribution given the observation.

    A subclass has `distribution`, `action_space`, and the `mask_lookup` of its environment.
    """

    action_space: Any
    mask_lookup: Any

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Distribution:
        """The law of the action, for one observation or a batch."""
        raise NotImplementedError

    def __call__(self, observation: Any, env_state: Any = None) -> jax.Array:
        """The best action, for one observation or a batch."""
        return _act(self, None, self._checked(observation), env_state)

    def sample(self, key: jax.Array, observation: Any, env_state: Any = None) -> jax.Array:
        """A random action, for one observation or a batch."""
        return _act(self, as_key(key), self._checked(observation), env_state)

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Any]:
        """An action within the bounds, and the memory unchanged."""
        return _act(self, None if greedy else key, self._checked(observation), env_state), memory

    def noise(self, key: jax.Array, n: int) -> jax.Array:
        """The randomness of `n` actions."""
        if isinstance(self.action_space, Discrete):
            return Categorical.noise(key, (n, self.action_space.n))
        return Gaussian.noise(key, (n, math.prod(self.action_space.shape)))

    def choose(
        self, memory: Any, noise: Any, observation: Any, mask: jax.Array | None
    ) -> tuple[jax.Array, Any]:
        """The action for this noise, or the best for None. Unclipped, as its density needs."""
        law = self.distribution(observation, mask)
        return self._shaped(law.mode() if noise is None else law.draw(noise)), memory

    def _checked(self, observation: Any) -> Any:
        """JAX would read the last row of a table in place of one beyond it."""
        observation = as_observation(observation)
        if (rows := _rows(self)) is not None and is_concrete(observation):
            state = as_numbers("observation", observation)
            is_state = (state >= 0) & (state < rows) & (state.dtype.kind in "iu")
            require(is_state, "observation", state, f"states are integers from 0 to {rows - 1}")
        return observation

    def _shaped(self, action: jax.Array) -> jax.Array:
        if isinstance(self.action_space, Discrete):
            return action
        return action.reshape(*action.shape[:-1], *self.action_space.shape)


@jax.jit
def _act(policy: StochasticPolicy, key: Any, observation: Any, env_state: Any) -> jax.Array:
    mask = None if policy.mask_lookup is None else policy.mask_lookup(observation, env_state)
    law, space = policy.distribution(observation, mask), policy.action_space
    action = policy._shaped(law.mode() if key is None else law.sample(key))
    if isinstance(space, Discrete):
        return action
    return jax.vmap(space.clip)(action.reshape(-1, *space.shape)).reshape(action.shape)


def as_observation(observation: Any) -> Any:
    """Read a list of numbers as one array, and not as a pytree."""
    return as_numbers("observation", observation) if isinstance(observation, list) else observation


@struct
class TabularPolicy(StochasticPolicy):
    """A table of action probabilities, [S, A]. Its best action is the first of the likeliest."""

    probabilities: jax.Array
    mask_lookup: Any = None

    @property
    def action_space(self) -> Discrete:  # type: ignore[override]
        """The actions."""
        return Discrete(self.probabilities.shape[-1])

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Categorical:
        """The law of the action, for one state or a batch."""
        chances = self.probabilities[observation]
        possible = chances > 0
        # Finite but above a masked action's, so that a mask wins even over a certain choice.
        logits = jnp.where(possible, jnp.log(jnp.where(possible, chances, 1)), -1e20)
        return Categorical.masked(logits, mask)


@struct
class GreedyPolicy(StochasticPolicy):
    """The best allowed action in a table of values, [S, A]. Sampling breaks ties at random."""

    q_values: jax.Array
    mask_lookup: Any = None

    @property
    def action_space(self) -> Discrete:  # type: ignore[override]
        """The actions."""
        return Discrete(self.q_values.shape[-1])

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Categorical:
        """Uniform over the best allowed actions, for one state or a batch."""
        return among_best(self.q_values[observation], mask)


def among_best(values: jax.Array, mask: jax.Array | None) -> Categorical:
    """Uniform over the best allowed actions of [..., A]."""
    values = values if mask is None else jnp.where(mask, values, -jnp.inf)
    return Categorical.masked(jnp.zeros_like(values), values == values.max(-1, keepdims=True))


@struct
class NetworkPolicy(StochasticPolicy):
    """An `Actor` with its weights, and the encoder that its observations go through."""

    actor: nn.Module
    params: Any
    encoder: Encoder
    action_space: Discrete | Box
    mask_lookup: Any = None

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Distribution:
        """The law of the action, for one observation or a batch."""
        batch = self.encoder.batch_shape(observation)
        mask = None if mask is None else mask.reshape(-1, mask.shape[-1])
        law = self.actor.apply(self.params, self.encoder(observation), self.action_space, mask)
        return jax.tree.map(lambda x: x.reshape(*batch, -1), law)


@struct
class QPolicy(StochasticPolicy):
    """The best allowed action of a `QNetwork`. Sampling breaks ties at random."""

    network: nn.Module
    params: Any
    encoder: Encoder
    action_space: Discrete
    mask_lookup: Any = None

    def action_values(self, observation: Any) -> jax.Array:
        """The value of every action, [..., A], for one observation or a batch."""
        observation = as_observation(observation)
        values: Any = self.network.apply(self.params, self.encoder(observation), self.action_space)
        return values.reshape(*self.encoder.batch_shape(observation), -1)

    def distribution(self, observation: Any, mask: jax.Array | None = None) -> Categorical:
        """Uniform over the best allowed actions, for one observation or a batch."""
        return among_best(self.action_values(observation), mask)


@struct
class FunctionPolicy:
    """A plain function from the observation to the action."""

    function: Any

    def __call__(self, observation: Any) -> Any:
        """The action."""
        return self.function(observation)

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[Any, Any]:
        """The function's action, and the memory unchanged."""
        try:
            return self.function(observation), memory
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "The policy is compiled, so write it with jax.numpy: jnp.where in place of `if`, "
                "and no NumPy, float() or int() on the observation."
            ) from error


def as_policy(policy: Any, env: Environment) -> Policy:
    """Accept a policy, a function of the observation, or a table of actions or probabilities."""
    if hasattr(policy, "act"):
        _require_fit(policy, env)
        return as_pytree("policy", policy)
    if callable(policy):
        function: Callable[..., Any] = as_pytree_callable(policy)
        return FunctionPolicy(function)
    if hasattr(policy, "policy"):
        raise TypeError(f"This {type(policy).__name__} is not a policy: pass its .policy.")
    states, actions = env.observation_space, env.action_space
    if not isinstance(states, Discrete) or not isinstance(actions, Discrete):
        raise TypeError("A policy must be a function of the observation, or have reset and act.")
    table, is_actions = as_policy_table(policy, states.n, actions.n)
    if table.ndim != 2 - is_actions:
        raise ValueError(f"Episodes follow one policy, but this table has shape {table.shape}.")
    if is_actions:
        return FunctionPolicy(jax.tree_util.Partial(jnp.take, jnp.asarray(table)))
    return TabularPolicy(jnp.asarray(table, float))


def _rows(policy: Any) -> int | None:
    """How many states a policy has, if it is a table."""
    if isinstance(policy, TabularPolicy):
        return policy.probabilities.shape[-2]
    return policy.q_values.shape[-2] if isinstance(policy, GreedyPolicy) else None


def _require_fit(policy: Any, env: Environment) -> None:
    """Refuse a policy that was made for other states or discrete actions."""
    rows, actions = _rows(policy), getattr(policy, "action_space", None)
    if rows is not None and rows != getattr(env.observation_space, "n", None):
        raise ValueError(
            f"The policy is a table of {rows} states, but the environment's observations are "
            f"{env.observation_space!r:.80}."
        )
    if isinstance(actions, Discrete) and actions.n != getattr(env.action_space, "n", None):
        raise ValueError(
            f"The policy has {actions.n} actions, but the environment's are "
            f"{env.action_space!r:.80}."
        )


def as_policy_table(policy: Any, num_states: int, num_actions: int) -> tuple[Any, bool]:
    """Check integer actions [..., S] or probabilities [..., S, A], and say if it is actions."""
    table = as_numbers("policy", policy)
    if table.dtype.kind in "iu" and table.shape[-1:] == (num_states,):
        in_range = (table >= 0) & (table < num_actions)
        require(in_range, "policy", table, f"actions run from 0 to {num_actions - 1}")
        return table, True
    if table.shape[-2:] != (num_states, num_actions):
        raise ValueError(
            f"policy is {table.dtype} of shape {table.shape}, but must be integer actions "
            f"[..., {num_states}] or probabilities [..., {num_states}, {num_actions}]."
        )
    require_distribution("policy", table)
    return table, False
