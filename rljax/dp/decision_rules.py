"""Decision rules that depend on the period, or on the whole history."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, as_size
from rljax.core.mdp import MDP
from rljax.core.mdp_tables import require_distribution
from rljax.core.struct import struct
from rljax.dp.inputs import as_mdp, as_values
from rljax.dp.model import Model

# Takes the tuple (s_0, a_0, ..., s_t), and gives an action or the probabilities of all actions.
HistoryRule = Callable[[tuple[int, ...]], Any]

_MOST_HISTORIES = 1_000_000


@struct
class TimeDependentPolicy:
    """Plays actions [horizon, S] or probabilities [horizon, S, A] in `evaluate` and `simulate`.

    Its memory is the period. Past the horizon it repeats its last rule.
    """

    schedule: Any

    def __post_init__(self) -> None:
        schedule = as_numbers("schedule", self.schedule)
        if schedule.ndim != (2 if schedule.dtype.kind in "iu" else 3) or not len(schedule):
            raise ValueError(
                f"schedule is {schedule.dtype} of shape {schedule.shape}, but must be integer "
                "actions [horizon, S] or probabilities [horizon, S, A]."
            )
        if schedule.ndim == 3:
            require_distribution("schedule", schedule)
        vars(self).update(schedule=jnp.asarray(schedule))

    def reset(self, key: jax.Array) -> jax.Array:
        """Period 0."""
        return jnp.int32(0)

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, jax.Array]:
        """This period's action, and the next period."""
        rule = self.schedule[jnp.minimum(memory, len(self.schedule) - 1), observation]
        if self.schedule.ndim == 3:
            rule = rule.argmax() if greedy else jax.random.categorical(key, jnp.log(rule))
        return rule.astype(jnp.int32), memory + 1


def markov_equivalent(mdp: MDP, rule: HistoryRule, horizon: int) -> jax.Array:
    """The Markov policy [horizon, S, A] that has the same law of (s_t, a_t) from `mdp.initial`.

    It is π_t(a | s) = Pr(a_t = a | s_t = s), and uniform where that is undefined. Every history
    is listed, so this is for short horizons.

    Args:
        rule: A plain function from (s_0, a_0, ..., s_t) to an action, or to probabilities [A].
    """
    shape = (as_size("horizon", horizon), as_mdp(mdp).num_states, mdp.num_actions)
    joint = np.zeros(shape)
    for history, chance in _histories(mdp, rule, horizon):
        if len(history) % 2 == 0:
            joint[len(history) // 2 - 1, *history[-2:]] += chance
    joint = np.where(joint.any(-1, keepdims=True), joint, True if mdp.mask is None else mdp.mask)
    return jnp.asarray(joint / joint.sum(-1, keepdims=True), float)


def evaluate_history_rule(
    mdp: MDP, rule: HistoryRule, horizon: int, terminal_reward: Any = None
) -> float:
    """The expected discounted reward of a rule from `mdp.initial`, summed over every history."""
    last = np.zeros(as_mdp(mdp).num_states) if terminal_reward is None else terminal_reward
    last, rewards = np.asarray(as_values(mdp, last, "terminal_reward")), np.asarray(mdp.rewards)
    discount, total = np.asarray(mdp.discount, float), 0.0
    for history, chance in _histories(mdp, rule, as_size("horizon", horizon)):
        paid = last[history[-1]] if len(history) % 2 else rewards[history[-2:]]
        total += chance * discount ** ((len(history) - 1) // 2) * paid
    return float(total)


def _histories(mdp: MDP, rule: HistoryRule, horizon: int) -> Iterator[tuple[Any, float]]:
    """Each history that ends in an action, and each complete one, with its probability."""
    if mdp.batch_shape:
        raise ValueError(f"Histories are listed for one MDP, and not for {mdp}. Use mdp[i].")
    model = Model.of(mdp)
    weights, successors = map(np.asarray, model.outcomes())
    allowed = np.asarray(model.rewards.T) > -np.inf
    frontier: dict[tuple[int, ...], float]
    frontier = {(s,): p for s, p in enumerate(np.asarray(mdp.initial).tolist()) if p}
    for _ in range(horizon):
        following: dict[tuple[int, ...], float] = {}
        for history, chance in frontier.items():
            state = history[-1]
            for action, share in _choices(rule(history), allowed[state], history):
                yield (*history, action), chance * share
                for k in np.flatnonzero(weights[:, action, state]):
                    longer = (*history, action, int(successors[k, action, state]))
                    weight = chance * share * float(weights[k, action, state])
                    following[longer] = following.get(longer, 0) + weight
            if len(following) > _MOST_HISTORIES:
                raise ValueError(
                    f"There are over {_MOST_HISTORIES:,} histories. Shorten the horizon, or put "
                    "what the rule remembers into the state."
                )
        frontier = following
    yield from frontier.items()


def _choices(decision: Any, allowed: np.ndarray, history: Any) -> list[tuple[int, float]]:
    law = np.asarray(decision)
    law = (np.arange(len(allowed)) == law if law.ndim == 0 else law).astype(float)
    if (
        law.shape != allowed.shape
        or abs(law[allowed].sum() - 1) > 1e-5
        or law[~allowed].any()
        or law.min() < 0
    ):
        raise ValueError(
            f"The rule gave {decision!r:.80} after {history}, but must give one of the "
            f"actions {np.flatnonzero(allowed).tolist()}, or a law over them."
        )
    return [(action, share) for action, share in enumerate(law.tolist()) if share]
