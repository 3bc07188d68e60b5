"""Least-squares temporal differences."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.fields import Fraction, NonNegative, Size
from rljax.core.rollout import Episode, episode_metrics, rollout, start_episodes
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.linear.approximators import ValueFunction
from rljax.linear.encoding import Encoding, as_features
from rljax.linear.features import Fourier
from rljax.linear.settings import blank_function, example_observation
from rljax.tabular.behaviour import as_policy_field, target_of
from rljax.tabular.settings import target_policy_of

_MOST_FEATURES = 8192


class LSTDState(NamedTuple):
    """The means A, [D, D], and b, [D], and each environment's trace and episode."""

    matrix: jax.Array
    vector: jax.Array
    traces: jax.Array
    episodes: Episode
    steps: jax.Array
    key: jax.Array


@struct
class LSTD:
    """The weights that solve A θ = b, with A the mean of z (φ - γ φ')ᵀ and b that of z r.

    The trace z is γ λ z + φ. It finds linear TD(λ)'s fixed point with no step size, for discrete or
    continuous actions. Boyan, "Least-squares temporal difference learning" (1999).

    Attributes:
        target_policy: The policy to follow and evaluate. Uniform if None.
        features: As for `SemiGradientTD`. By default one-hot states, or `Fourier()`.
        ridge: Added to the diagonal of the sum behind A, so that unvisited features get weight 0.
    """

    target_policy: Any = None
    _: KW_ONLY
    features: Any = None
    bounds: Any = None
    td_lambda: Fraction = 0.0
    ridge: NonNegative = 1e-3
    num_envs: Size = 8
    rollout_length: Size = 125

    policy = target_policy_of

    def __post_init__(self) -> None:
        policy = as_policy_field("target_policy", self.target_policy)
        vars(self).update(target_policy=policy, features=as_features(self.features))

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps in one iteration."""
        return self.num_envs * self.rollout_length

    def init(self, key: jax.Array, env: Environment) -> LSTDState:
        """Empty sums, and new episodes."""
        size = jax.eval_shape(self._encoding(env), example_observation(env)).size
        if size > _MOST_FEATURES:
            raise ValueError(
                f"LSTD keeps a matrix of {size:,}² entries. Give it at most {_MOST_FEATURES:,} "
                "features, or use SemiGradientTD."
            )
        key, episode_key = jax.random.split(key)
        episodes = start_episodes(env, episode_key, self.num_envs, self._policy(env))
        sums = jnp.zeros((size, size)), jnp.zeros(size), jnp.zeros((self.num_envs, size))
        return LSTDState(*sums, episodes, jnp.zeros((), int), key)

    def step(self, state: LSTDState, env: Environment) -> tuple[LSTDState, Metrics]:
        """Add a rollout to A and b."""
        key, rollout_key = jax.random.split(state.key)
        policy, encode = self._policy(env), jax.vmap(jax.vmap(self._encoding(env)))
        episodes, seen = rollout(env, policy, state.episodes, rollout_key, self.rollout_length)
        here = encode(seen.observation)
        there = jnp.where(seen.terminated[..., None], 0, encode(seen.next_observation))

        def extend(trace: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
            features, done = inputs
            trace = env.discount * self.td_lambda * trace + features
            return jnp.where(done[:, None], 0, trace), trace

        last, traces = jax.lax.scan(extend, state.traces, (here, seen.done))
        count = self.steps_per_iteration
        traces, steps = traces.reshape(count, -1), state.steps + count
        changes = (here - env.discount * there).reshape(count, -1)
        matrix = jnp.matmul(traces.T, changes, precision="highest")
        vector = jnp.matmul(seen.reward.ravel(), traces, precision="highest")
        matrix = state.matrix + (matrix - count * state.matrix) / steps
        vector = state.vector + (vector - count * state.vector) / steps
        state = LSTDState(matrix, vector, last, episodes, steps, key)
        return state, episode_metrics(*seen.endings)

    def value_function(self, state: LSTDState, env: Environment) -> ValueFunction:
        """V, as a function of one observation or a batch. Its `params` are θ, as [D, 1]."""
        ridge = self.ridge / jnp.maximum(state.steps, 1) * jnp.eye(len(state.vector))
        params = jnp.linalg.lstsq(state.matrix + ridge, state.vector[:, None], rcond=_rcond())[0]
        return blank_function(env, self._encoding(env), is_state_value=True).at(params)

    def _policy(self, env: Environment) -> Any:
        if self.target_policy is None and not isinstance(env.action_space, Discrete):
            raise TypeError("With continuous actions, give LSTD a target_policy.")
        return target_of(self.target_policy, env)

    def _encoding(self, env: Environment) -> Encoding:
        has_default = self.features is not None or isinstance(env.observation_space, Discrete)
        return Encoding.of(env, self.features if has_default else Fourier(), self.bounds)


def _rcond() -> Any:
    """Features may depend on each other, and then directions at the level of rounding are noise."""
    return 4 * jnp.finfo(jnp.result_type(float)).eps
