"""Q-learning."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.backend import as_one_kernel
from rljax.core.environment import Environment
from rljax.core.exploration import EpsilonGreedy, best_value
from rljax.core.fields import Probability, Size
from rljax.core.policies import GreedyPolicy
from rljax.core.random import bulk_key
from rljax.core.returns import td_target
from rljax.core.rollout import Episode, episode_metrics, start_episode, take_action
from rljax.core.schedules import ByVisits, Harmonic, rate_at
from rljax.core.spaces import Discrete, require_space
from rljax.core.struct import struct
from rljax.core.tables import pick, read, write


class TableState(NamedTuple):
    """The values and visit counts, both [S, A], and the episode in progress."""

    q_values: jax.Array
    visits: jax.Array
    episode: Episode
    steps: jax.Array
    key: jax.Array


@struct
class QLearning:
    """Q(s, a) ← Q(s, a) + α (r + γ max Q(s', ·) - Q(s, a)), after every step.

    A truncated episode bootstraps from where it was cut. Watkins and Dayan, "Q-learning" (1992).

    Attributes:
        learning_rate: α. By default it falls with each pair's visits, so that Q converges.
        initial_value: What every entry starts at. A high one makes the learner explore.
        rollout_length: The steps in one iteration. It only sets how often metrics are taken.
    """

    learning_rate: Probability = ByVisits(Harmonic(1.0, 100.0))
    exploration: Any = EpsilonGreedy(0.1)
    initial_value: float = 0.0
    rollout_length: Size = 1000

    def __post_init__(self) -> None:
        if not hasattr(self.exploration, "probabilities"):
            raise TypeError("exploration must be a rule, such as rljax.EpsilonGreedy(0.1).")

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps in one iteration."""
        return self.rollout_length

    def init(self, key: jax.Array, env: Environment) -> TableState:
        """A flat table, and a new episode."""
        for role, space in (("observations", env.observation_space), ("actions", env.action_space)):
            require_space(self, role, space, Discrete, "Use a deep learner, such as TRPO.")
        shape = (env.observation_space.n, env.action_space.n)
        key, episode_key = jax.random.split(key)
        q_values, visits = jnp.full(shape, self.initial_value, float), jnp.zeros(shape, int)
        return TableState(
            q_values, visits, start_episode(env, episode_key), jnp.zeros((), int), key
        )

    def step(self, state: TableState, env: Environment) -> tuple[TableState, Metrics]:
        """Act and learn for `rollout_length` steps."""
        key, env_key, action_key = jax.random.split(state.key, 3)
        n = self.rollout_length
        noise = (env.noise(env_key, n), jax.random.uniform(bulk_key(action_key), (n,)))

        def store(tables: Any, entry: Any) -> Any:
            s, a, values = entry
            return jax.tree.map(lambda table, value: write(table, value, s, a), tables, values)

        # Each update is stored at the top of the next step. All reads then follow the write, and
        # XLA has no reason to copy the table.
        def learn(carry: Any, noise: Any) -> Any:
            tables, pending, episode, steps = carry
            q, visits = tables = store(tables, pending)
            s, mask = episode.observation, env.action_mask(episode.env_state)
            chances = self.exploration.probabilities(read(q, s), mask, steps, read(visits, s))
            a = pick(chances, noise[1])
            episode, seen = take_action(env, episode, a, noise[0])

            next_value = best_value(read(q, seen.next_observation), seen.next_action_mask)
            value, count = read(q, s, a), read(visits, s, a)
            td_error = td_target(seen.reward, next_value, seen.terminated, env.discount) - value
            value += rate_at(self.learning_rate, steps, count) * td_error
            pending = (s.astype(jnp.int32), a, (value, count + 1))
            return (tables, pending, episode, steps + 1), (seen.endings, td_error)

        tables = (state.q_values, state.visits)
        no_change = (jnp.int32(0), jnp.int32(0), tuple(table[0, 0] for table in tables))
        rest = (no_change, state.episode, state.steps)
        (tables, pending, episode, steps), (endings, td_errors) = as_one_kernel(
            lambda tables: jax.lax.scan(learn, (tables, *rest), noise), tables
        )
        metrics = episode_metrics(*endings) | {"td_error": jnp.abs(td_errors).mean()}
        q_values, visits = store(tables, pending)
        return TableState(q_values, visits, episode, steps, key), metrics

    def policy(self, state: TableState, env: Environment) -> GreedyPolicy:
        """Greedy in the table."""
        return GreedyPolicy(state.q_values, env.mask_lookup())
