"""What a search needs of an `MDP` or an `Env`: checked states, and steps that never reset."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from rljax.core.backend import key_bits
from rljax.core.checks import as_numbers, require
from rljax.core.env import Env
from rljax.core.fields import as_pytree_callable
from rljax.core.mdp import MDP, MDPState
from rljax.core.spaces import Discrete
from rljax.core.tables import read


def check_model(env: Any) -> None:
    """Refuse what cannot be searched."""
    if getattr(env, "is_external", False):
        raise TypeError(
            f"{env.name} runs outside JAX, so a search cannot copy its state. "
            "Search in a model of it."
        )
    if not isinstance(env, MDP | Env):
        raise TypeError(f"A search takes an rljax.MDP or an rljax.Env, not {env!r:.60}.")
    if isinstance(env, MDP) and env.batch_shape:
        raise ValueError("This is a batch of MDPs. Take a member with mdp[i], or use jax.vmap.")
    if isinstance(env, Env) and not isinstance(env.action_space, Discrete):
        raise TypeError(f"A search needs discrete actions. For {env.name}, use rljax.control.")


def as_state(env: Any, state: Any) -> Any:
    """Check the model and a state of it. That of an MDP is an integer."""
    check_model(env)
    if isinstance(env, Env):
        if jax.tree_util.all_leaves([state]) or isinstance(state, list | None):
            raise TypeError(
                f"A search starts from a state of {env.name}, as in `_, state = env.reset(key)`, "
                "and not from an observation."
            )
        return state
    state = as_numbers("state", state.state if isinstance(state, MDPState) else state)
    if state.shape or state.dtype.kind not in "iu":
        raise TypeError(f"A state of an MDP is one integer, not {state.dtype}{state.shape}.")
    rule = f"states run from 0 to {env.num_states - 1}"
    require((state >= 0) & (state < env.num_states), "state", state, rule)
    return state.astype("int32")


def with_types(env: Any, state: Any) -> Any:
    """A state with the dtypes that steps give, should it have been written by hand."""
    if isinstance(env, MDP):
        return state
    types = jax.eval_shape(env.reset, jax.random.key(0))[1]
    return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, types)


def as_lookup(name: str, given: Any, env: Any, shape: tuple[int, ...]) -> Any:
    """A function of the state as a pytree. On an MDP, a table with a row for each state will do."""
    if given is None or callable(given):
        return given if given is None else as_pytree_callable(given)
    table = as_numbers(name, given)
    if not isinstance(env, MDP) or table.shape != (env.num_states, *shape):
        raise TypeError(
            f"{name} must be a function of the state, or on an MDP a row for each state."
        )
    require(abs(table) < float("inf"), name, table, "must be finite")
    if shape:
        require(table >= 0, name, table, "must hold probabilities, not logits")
    return jax.tree_util.Partial(read, table)


def is_deterministic(env: Env, state: Any) -> bool:
    """Whether the step ignores its key."""
    traced = jax.make_jaxpr(lambda key: env.transition(state, 0, key))(jax.random.key(0))
    return not dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))[1][0]


def same_state(first: Any, second: Any) -> jax.Array:
    """Whether two states are equal in every entry."""
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    matches = [(key_bits(x) == key_bits(y)).all() for x, y in pairs]
    return jax.tree.reduce(jnp.logical_and, matches)


def seed_of(key: jax.Array) -> jax.Array:
    """The start of a stream of draws: two words, of which the second counts the draws."""
    return jax.random.bits(key, (2,), jnp.uint32)


def uniform(seed: jax.Array, count: jax.Array, stream: int) -> jax.Array:
    """A number in [0, 1), hashed from a count.

    A search cannot draw ahead, as it does not know how deep it will go, and a JAX key would cost
    more than a step of an MDP.
    """
    word = _mix(_mix(seed[1] + count) ^ (seed[0] + jnp.uint32(stream * 0x9E3779B9 % 2**32)))
    return (word >> 8).astype(float) / 2**24


def _mix(word: jax.Array) -> jax.Array:
    # The finaliser of MurmurHash3.
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def transition(env: Any, state: Any, action: Any, seed: Any, count: Any) -> tuple[Any, Any, Any]:
    """`(state, reward, terminated)`, with the randomness of draw number `count`."""
    if isinstance(env, MDP):
        step = env.step(state, action, (uniform(seed, count, 0), uniform(seed, count, 1), 0.0))
        return step.info["final_observation"].astype(jnp.int32), step.reward, step.terminated
    words = jnp.stack([seed[0], seed[1] + count])
    return env.transition(state, action, jax.random.wrap_key_data(words, impl="threefry2x32"))
