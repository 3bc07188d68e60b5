"""Checks a user's tables and lays them out as the fields of an `MDP`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, is_concrete, require
from rljax.core.fields import FRACTION

# Wide enough for tables that were normalised in float32, and too narrow for a typing mistake.
SUM_TOLERANCE = 1e-5

_OUTCOME_FIELDS = ("probabilities", "successors", "terminated", "outcome_rewards")
_RANKS = dict.fromkeys(_OUTCOME_FIELDS, 3) | dict.fromkeys(("rewards", "mask", "ending"), 2)
_RANKS |= {"initial": 1, "initial_cdf": 1, "discount": 0, "time_limit": 0, "branching": 0}


def build(
    successors: Any,
    probabilities: Any,
    rewards: Any,
    mask: Any,
    terminated: Any,
    terminal_states: Any = None,
    **episode: Any,
) -> dict[str, Any]:
    """The fields of an MDP from the arguments of `MDP.from_dense` or `MDP.from_sparse`."""
    probabilities = as_numbers("probabilities", probabilities)
    shape = _outcome_shape(probabilities, dense=successors is None)
    rewards = as_numbers("rewards", rewards)
    per_outcome = _is_per_outcome(rewards.shape, probabilities.shape)
    if successors is not None:
        successors = _shaped("successors", successors, shape)
        if successors.dtype.kind not in "iu":
            raise TypeError(f"successors must be integers, not {successors.dtype}.")
    mask = _flags("mask", mask, shape[:2])
    terminal_states = _flags("terminal_states", terminal_states, shape[:1])
    if terminated is not None:
        terminated = _shaped("terminated", terminated, shape)
        if terminated.dtype != bool:
            require((terminated >= 0) & (terminated <= 1), "terminated", terminated, "is a chance")
    _batch_shape(
        probabilities=(probabilities, 3),
        successors=(successors, 3),
        rewards=(rewards, 2 + per_outcome),
        mask=(mask, 2),
        terminated=(terminated, 3),
        terminal_states=(terminal_states, 1),
    )

    tables = (successors, probabilities, rewards, mask, terminated, terminal_states)
    # Tables that are concrete are checked even when the caller is under jit.
    with jax.ensure_compile_time_eval():
        fields, faults = _lay_out(*tables, per_outcome=per_outcome)
    _raise_on_faults(faults, successors, probabilities, rewards)
    if episode["initial"] is None and terminal_states is not None:
        starts = ~terminal_states | terminal_states.all(-1, keepdims=True)
        episode["initial"] = starts / starts.sum(-1, keepdims=True)
    return with_episode(fields, **episode)


def arguments(fields: dict[str, Any]) -> dict[str, Any]:
    """The tables that `build` would turn into these fields."""
    tables = {name: fields[name] for name in _OUTCOME_FIELDS}
    if fields["successors"] is not None:
        tables = jax.tree.map(lambda x: x.swapaxes(-1, -3), tables)
    outcome_rewards = tables.pop("outcome_rewards")
    rewards = fields["rewards"] if outcome_rewards is None else outcome_rewards
    return tables | {"rewards": rewards, "mask": fields["mask"]}


def require_no_new_actions(mask: Any, new_mask: Any) -> None:
    """Refuse to allow an action whose outcomes were dropped when it was forbidden."""
    wanted = True if new_mask is None else _flags("mask", new_mask, mask.shape[-2:])
    if is_concrete(mask, wanted):
        rule = "the MDP kept nothing of that forbidden action. Pass probabilities and rewards too"
        require(np.asarray(mask) | np.logical_not(wanted), "mask", True, rule)


def with_episode(
    fields: dict[str, Any], discount: Any, initial: Any, time_limit: Any
) -> dict[str, Any]:
    """Add how episodes start, end and are discounted, and give every field the batch's axes."""
    num_states = fields["rewards"].shape[-2]
    time_limit = as_numbers("time_limit", time_limit)
    is_whole = (time_limit >= 1) & (time_limit <= 2**31 - 1) & (time_limit % 1 == 0)
    require(is_whole, "time_limit", time_limit, "must be a whole number from 1 to 2**31 - 1")
    fields = fields | {
        "discount": jnp.asarray(FRACTION.cast("discount", discount), float),
        "time_limit": jnp.asarray(time_limit.astype(np.int32)),
    }
    if initial is None:
        initial = np.full(num_states, 1 / num_states)
    if initial is not fields.get("initial"):
        initial = _shaped("initial", initial, (num_states,))
        require_distribution("initial", initial)
        fields |= {"initial": jnp.asarray(initial, float), "initial_cdf": _cdf(initial)}

    batch = _batch_shape(**{name: (table, _RANKS[name]) for name, table in fields.items()})
    for name, table in fields.items():
        if table is not None and table.shape[: table.ndim - _RANKS[name]] != batch:
            fields[name] = jnp.broadcast_to(table, batch + table.shape[table.ndim - _RANKS[name] :])
    return fields


def array_module(*values: Any) -> Any:
    """NumPy, which compiles nothing, unless a value is traced."""
    return np if is_concrete(values) else jnp


def require_distribution(name: str, table: Any) -> None:
    """Refuse rows that are not probability distributions."""
    if is_concrete(table):
        require(table >= 0, name, table, "must be a probability")
        sums = np.asarray(table).sum(-1, dtype=np.float64)
        require(abs(sums - 1) <= SUM_TOLERANCE, f"The sum of {name}", sums, "must be 1")


def _cdf(law: Any) -> jax.Array:
    # Flat wherever the law is zero, whatever the rounding, so that such a state is never drawn.
    if is_concrete(law):
        sums: Any = np.cumsum(law, axis=-1, dtype=np.float64)
    else:
        sums = jax.lax.cummax(jnp.where(law > 0, jnp.cumsum(law, -1), 0), axis=law.ndim - 1)
    return jnp.asarray(sums / sums[..., -1:], float)


def _outcome_shape(probabilities: Any, dense: bool) -> tuple[int, ...]:
    shape = probabilities.shape[-3:]
    if len(shape) < 3 or 0 in probabilities.shape or (dense and shape[0] != shape[2]):
        is_action_first = dense and len(shape) == 3 and shape[1] == shape[2]
        mend = " For [A, S, S], swap the first two axes." if is_action_first else ""
        raise ValueError(
            f"probabilities has shape {probabilities.shape}, but must be "
            f"[..., S, A, {'S' if dense else 'K'}] with no empty axis.{mend}"
        )
    return shape


def _is_per_outcome(rewards: tuple[int, ...], probabilities: tuple[int, ...]) -> bool:
    by_outcome, by_pair = rewards[-3:] == probabilities[-3:], rewards[-2:] == probabilities[-3:-1]
    if by_outcome != by_pair:
        return by_outcome
    if not by_pair:
        raise ValueError(
            f"rewards has shape {rewards}, but must end in {probabilities[-3:-1]} for one per "
            f"state and action, or in {probabilities[-3:]} for one per outcome."
        )
    if len(probabilities) - len(rewards) not in (0, 1):
        raise ValueError(
            f"rewards of shape {rewards} could be per action or per outcome. Give it and "
            "probabilities the same number of batch axes, of length 1 where they are shared."
        )
    return len(rewards) == len(probabilities)


def _shaped(name: str, table: Any, shape: tuple[int, ...]) -> Any:
    table = as_numbers(name, table)
    if table.shape[-len(shape) :] != shape:
        raise ValueError(f"{name} has shape {table.shape}, but must end in {shape}.")
    return table


def _flags(name: str, table: Any, shape: tuple[int, ...]) -> Any:
    if table is None:
        return None
    table = _shaped(name, table, shape)
    require((table == 0) | (table == 1), name, table, "must be True or False")
    return table.astype(bool)


def _batch_shape(**tables: tuple[Any, int]) -> tuple[int, ...]:
    shapes = {n: t.shape[: t.ndim - rank] for n, (t, rank) in tables.items() if t is not None}
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"The batch axes do not broadcast together: {listed}.") from None


def _shortfall(weights: jax.Array) -> jax.Array:
    """1 minus the sum over the last axis, with no rounding to speak of.

    Multiples of 2**-20 add up exactly, and what is left of each weight is tiny.
    """
    coarse = jnp.round(weights * 2**20) / 2**20
    return (1 - coarse.sum(-1)) - (weights - coarse).sum(-1)


@functools.partial(jax.jit, static_argnames="per_outcome")
def _lay_out(
    successors: Any,
    probabilities: Any,
    rewards: Any,
    mask: Any,
    terminated: Any,
    terminal_states: Any,
    per_outcome: bool,
) -> tuple[dict[str, Any], dict[str, Any]]:
    num_states, _, width = probabilities.shape[-3:]
    probabilities, rewards = probabilities.astype(float), rewards.astype(float)
    if terminated is not None and terminated.dtype != bool:
        terminated = terminated.astype(float)

    # Rows that are never used become a harmless stay in place, whatever they held.
    unused = None if mask is None else ~mask
    if terminal_states is not None:
        unused = terminal_states[..., None] | (False if unused is None else unused)
        mask = None if mask is None else mask | terminal_states[..., None]
    if unused is not None:
        here = jnp.arange(num_states, dtype=jnp.int32)[:, None, None]
        stay = jnp.arange(width)[None, None, :] == (here if successors is None else 0)
        probabilities = jnp.where(unused[..., None], stay, probabilities)
        rewards = jnp.where(unused[..., None] if per_outcome else unused, 0, rewards)
        if successors is not None:
            successors = jnp.where(unused[..., None], here, successors)

    possible = probabilities != 0
    if per_outcome:
        rewards = jnp.where(possible | jnp.isfinite(rewards), rewards, 0)
    faults = {
        "no_action": None if mask is None else ~mask.any(-1),
        "negative": ~(probabilities >= 0).all(-1),
        "sums": 1 - _shortfall(probabilities),
        "reward": ~jnp.isfinite(rewards),
    }
    if successors is not None:
        outside = (successors < 0) | (successors >= num_states)
        faults["successor"] = outside & possible
        # Under a trace nothing can be raised, so a successor out of range poisons the answer.
        probabilities = jnp.where(faults["successor"], jnp.nan, probabilities)
        successors = jnp.where(outside, 0, successors).astype(jnp.int32)
    if terminal_states is not None:
        arrives = terminal_states[..., None, None, :]
        if successors is not None:
            look_up = jnp.vectorize(lambda flags, s: flags[s], signature="(s),(s,a,k)->(s,a,k)")
            arrives = look_up(terminal_states, successors)
        arrives = arrives | jnp.zeros(probabilities.shape[-3:], bool)
        terminated = arrives if terminated is None else jnp.where(arrives, True, terminated)

    outcomes = {
        "probabilities": probabilities,
        "successors": successors,
        "terminated": terminated,
        "outcome_rewards": rewards if per_outcome else None,
    }
    if successors is not None:
        outcomes = jax.tree.map(lambda x: x.swapaxes(-1, -3), outcomes)
    return outcomes | {
        "rewards": _weighted(probabilities, rewards).sum(-1) if per_outcome else rewards,
        "mask": mask,
        "ending": _shortfall(continuing(probabilities, terminated)),
        "branching": possible.sum(-1, dtype=jnp.int32).max((-2, -1)),
    }, faults


def _weighted(probabilities: jax.Array, table: jax.Array) -> jax.Array:
    probabilities, table = jnp.broadcast_arrays(probabilities, table)
    return probabilities * table


def continuing(probabilities: jax.Array, terminated: jax.Array | None) -> jax.Array:
    """The chance of each outcome with the episode going on."""
    if terminated is None:
        return probabilities
    return _weighted(probabilities, 1 - terminated.astype(probabilities.dtype))


def _raise_on_faults(
    faults: dict[str, Any], successors: Any, probabilities: Any, rewards: Any
) -> None:
    def refuse(fault: str, name: str, values: Any, rule: str) -> None:
        if faults.get(fault) is not None and is_concrete(faults[fault]):
            require(~np.asarray(faults[fault]), name, values, rule)

    refuse("no_action", "mask", False, "every state needs an allowed action; see terminal_states=")
    if is_concrete(faults["negative"]) and np.any(faults["negative"]):
        holds = (probabilities >= 0) | ~np.asarray(faults["negative"])[..., None]
        require(holds, "probabilities", probabilities, "must lie between 0 and 1")
    if is_concrete(faults["sums"]):
        sums = np.asarray(faults["sums"])
        rule = "must be 1. Mark endings with terminated= and forbidden actions with mask="
        require(abs(sums - 1) <= SUM_TOLERANCE, "The sum of probabilities", sums, rule)
    refuse("successor", "successors", successors, "must be a state, from 0 to S - 1")
    refuse("reward", "rewards", rewards, "must be finite. Forbid actions with mask=")
