"""Monte Carlo control and prediction, on and off the policy."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from rljax.core.environment import Environment
from rljax.core.exploration import EpsilonGreedy, Greedy, UniformRandom
from rljax.core.fields import Probability, Size
from rljax.core.mdp import MDP
from rljax.core.rollout import Episode
from rljax.core.schedules import ByVisits, Harmonic, rate_at
from rljax.core.struct import struct
from rljax.core.tables import pick
from rljax.tabular import loop, settings
from rljax.tabular.behaviour import Outlook
from rljax.tabular.loop import LearnerState
from rljax.tabular.td import state_value
from rljax.tabular.value_tables import Entry, Goal, Table
from rljax.tabular.window import Window

_LOG_OF_NOTHING = -1e30


@struct
class MonteCarloSettings(settings.TableSettings):
    """What both forms share.

    An episode that is truncated, or that outlasts `max_episode_length`, is learnt from where it is
    cut, with the present estimate for the rest of its return.

    Attributes:
        target_policy: A policy whose V to predict, as `state.values`. None learns Q for control.
        first_visit: Whether only the first visit in each episode counts.
        learning_rate: By default 1 / N, which makes each value the mean of its returns so far.
    """

    target_policy: Any = None
    _: dataclasses.KW_ONLY
    first_visit: bool = True
    max_episode_length: Size = 1000
    exploration: Any = None
    learning_rate: Probability = ByVisits(Harmonic(1.0, 1.0))

    def replace(self, **changes: Any) -> Self:
        """A checked copy. Defaults that depend on other fields are chosen anew."""
        unset: dict[str, Any] = dict.fromkeys(vars(self).get("_defaulted", ()))
        return dataclasses.replace(self, **unset | changes)

    def _fill_in(self, **defaults: Any) -> None:
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        vars(self).update(unset, _defaulted=tuple(unset))


def _policy(algo: Any, state: LearnerState, env: Environment) -> Any:
    """Greedy in the table, or the policy that is predicted."""
    of = settings.greedy_policy if algo.target_policy is None else settings.target_policy_of
    return of(algo, state, env)


@struct
class MonteCarlo(MonteCarloSettings):
    """After each episode, N(s, a) += 1 and Q(s, a) += (G - Q(s, a)) / N(s, a), for its returns G.

    Attributes:
        exploration: By default `EpsilonGreedy(0.1)`, or `Greedy()` with exploring starts.
        exploring_starts: Whether episodes begin with a uniform action, and on an `MDP` in a uniform
            state. Other environments choose their own first state.
    """

    exploring_starts: bool = False

    init, step, policy = loop.init, loop.step, _policy

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_policy is not None and self.exploration is not None:
            raise ValueError("To predict one policy while following another: OffPolicyMonteCarlo.")
        if self.target_policy is None:
            self._fill_in(exploration=Greedy() if self.exploring_starts else EpsilonGreedy(0.1))

    def method(self, env: Environment) -> Window:
        """Average whole returns."""
        if self.exploring_starts and isinstance(env, MDP):
            evenly = jnp.arange(1, env.num_states + 1) / env.num_states
            env = dataclasses.replace(env, initial_cdf=evenly)
        kind = _ExploringStarts if self.exploring_starts and self.target_policy is None else Window
        return _episodes(kind, self, env, Outlook.mean, off_policy=False, weighted=False)


@struct
class OffPolicyMonteCarlo(MonteCarloSettings):
    """Monte Carlo for the greedy or the target policy π, from episodes that follow another, b.

    Each return has the weight W = Π π / b: over the later actions for Q, and from the step's own
    for V. The greedy policy is that of the table as the episode began.

    Attributes:
        weighted: Whether a value is Σ W G / Σ W. If not, it is the unbiased but noisier Σ W G / N.
        exploration: b. By default `EpsilonGreedy(0.1)`, or `UniformRandom()` in prediction.
        max_episode_length: Short by default, since a few long products of ratios would outweigh
            all other returns.
        learning_rate: By default 1 / N in prediction, which gives those means. In control it is
            3 / (3 + N), so that the returns of earlier greedy policies are forgotten.
    """

    weighted: bool = True
    first_visit: bool = dataclasses.field(default=False, kw_only=True)
    max_episode_length: Size = dataclasses.field(default=20, kw_only=True)
    learning_rate: Probability | None = dataclasses.field(default=None, kw_only=True)

    init, step, policy = loop.init, loop.step, _policy

    def __post_init__(self) -> None:
        is_control = self.target_policy is None
        self._fill_in(
            learning_rate=ByVisits(Harmonic(1.0, 3.0 if is_control else 1.0)),
            exploration=EpsilonGreedy(0.1) if is_control else UniformRandom(),
        )
        super().__post_init__()

    def method(self, env: Environment) -> Window:
        """Average whole returns by their importance."""
        return _episodes(Window, self, env, Outlook.best, off_policy=True, weighted=self.weighted)


def _episodes(
    kind: type[Window], algo: Any, env: Any, at_cut: Any, *, off_policy: bool, weighted: bool
) -> Window:
    is_control = algo.target_policy is None
    shape = settings.table_shape(algo, env)[: 1 + is_control]
    start = settings.table_settings(algo, env)[1]
    table = _Averages(shape, algo.learning_rate, start, algo.first_visit, weighted)
    behaviour = (settings.control if is_control else settings.prediction)(algo, env, table)
    at_cut = at_cut if is_control else state_value
    return kind(env, behaviour, at_cut, algo.max_episode_length, off_policy, whole=True)


class _ExploringStarts(Window):
    def act(self, before: Outlook, episode: Episode) -> jax.Array:
        anything = pick(before.mask.astype(float), before.uniform)
        return jnp.where(episode.length == 0, anything, before.draw())


class Averaged(NamedTuple):
    """Means of returns, and their counts.

    Attributes:
        log_weights: The log of each entry's mean importance weight, if it is used.
        updated_at: The step of each entry's last update, if first visits must be told apart.
    """

    entries: jax.Array
    visits: jax.Array
    log_weights: jax.Array | None
    updated_at: jax.Array | None


@dataclasses.dataclass(frozen=True)
class _Averages(Table):
    first_visit: bool
    weighted: bool

    def start(self, key: jax.Array) -> Averaged:
        log_weights = jnp.full(self.shape, _LOG_OF_NOTHING, float) if self.weighted else None
        updated_at = jnp.full(self.shape, -1, int) if self.first_visit else None
        return Averaged._make([*super().start(key), log_weights, updated_at])

    def moved(self, entry: Entry, goal: Goal) -> tuple[Entry, jax.Array]:
        old, log_weight, target = entry.values, goal.log_weight, goal.target
        rate, new = rate_at(self.learning_rate, goal.steps, old.visits), old
        if log_weight is not None and self.weighted:
            # With α = 1 / N this share is W / Σ W. Logs, because products of ratios overflow.
            added = jnp.log(rate) + log_weight
            mean = jnp.logaddexp(jnp.log1p(-rate) + old.log_weights, added)
            new = new._replace(log_weights=jnp.maximum(mean, _LOG_OF_NOTHING))
            rate = jnp.exp(added - new.log_weights)
        elif log_weight is not None:
            target *= jnp.exp(log_weight)
        error = target - old.entries
        new = new._replace(entries=old.entries + rate * error, visits=old.visits + 1)
        if self.first_visit:
            is_first = old.updated_at != goal.steps
            new = new._replace(updated_at=goal.steps)
            new = jax.tree.map(lambda x, y: jnp.where(is_first, x, y), new, old)
        return Entry(entry.place, new), error
