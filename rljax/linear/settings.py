"""The settings that learners on features share, and the value function that they describe."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.environment import Environment
from rljax.core.fields import Rate, Sizes
from rljax.core.networks import MLP
from rljax.core.schedules import Harmonic
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.linear.approximators import ValueFunction, ValuePolicy, Weights
from rljax.linear.encoding import Encoding, as_features
from rljax.linear.features import Affine
from rljax.tabular.settings import LoopSettings, horizon


@struct
class FeatureSettings(LoopSettings):
    """Fields only.

    Attributes:
        features: One of `rljax.features`, a function of the observation, or a table [S, D]. By
            default one-hot states, tile coding, or for a network the scaled observation.
        bounds: A `Box` to scale observations by, in place of the environment's own.
        hidden_sizes: Those of an MLP on the features. Empty for a linear function.
        network: A flax module to use in place of the MLP.
        learning_rate: α. By default it starts at 0.3 / ‖φ‖², and falls as a table's would if its
            weights were visited evenly. A network's starts at 0.01, or 0.001 if not by SGD,
            and has halved after 30,000 steps.
    """

    _: KW_ONLY
    features: Any = None
    bounds: Any = None
    hidden_sizes: Sizes = ()
    network: nn.Module | None = None
    learning_rate: Rate | None = None
    optimizer: Callable[..., optax.GradientTransformation] = optax.sgd

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["features"] = as_features(self.features)


def example_observation(env: Environment) -> Any:
    """The shapes and types of an observation."""
    return jax.eval_shape(env.reset, jax.random.key(0))[0]


def blank_function(
    env: Environment, encoding: Encoding, network: Any = None, *, is_state_value: bool
) -> ValueFunction:
    """V or Q, with no weights yet."""
    ranks = tuple(leaf.ndim for leaf in jax.tree.leaves(example_observation(env)))
    outputs = 1 if is_state_value else env.action_space.n
    return ValueFunction(None, encoding, network, outputs, ranks, is_state_value)


def weights(algo: Any, env: Environment, *, is_state_value: bool) -> Weights:
    """The holder of values that the settings describe."""
    network = algo.network or (MLP(algo.hidden_sizes) if algo.hidden_sizes else None)
    features = algo.features
    if features is None and network and not isinstance(env.observation_space, Discrete):
        features = Affine()
    encoding = Encoding.of(env, features, algo.bounds)
    function = blank_function(env, encoding, network, is_state_value=is_state_value)
    rate = _default_rate(algo, env, function) if algo.learning_rate is None else algo.learning_rate
    return Weights(function, example_observation(env), rate, algo.optimizer)


def _default_rate(algo: Any, env: Environment, function: ValueFunction) -> Harmonic:
    is_plain, encoding = algo.optimizer is optax.sgd, function.encoding
    if function.network is not None or not is_plain:
        return Harmonic(0.01 if is_plain else 1e-3, 30_000.0)
    square = _largest_square(encoding, env)
    cells = jax.eval_shape(encoding, example_observation(env)).size * function.outputs
    cells /= square if encoding.is_sparse else 1
    # The actions that are only explored get few of the visits.
    cells *= 1 if function.is_state_value else 4
    return Harmonic(0.3 / square, jnp.maximum(horizon(algo, env) * cells / 0.3, 300))


def _largest_square(encoding: Encoding, env: Environment) -> Any:
    """The largest ‖φ‖² at a few points spread over the observations."""
    if encoding.is_sparse:
        return jax.eval_shape(encoding.active, example_observation(env)).size
    if encoding.scale is not None:
        line = jnp.linspace(0, 1, 17)[:, None] * jnp.ones_like(encoding.scale.center)[None]
        rows = jax.vmap(encoding.features)(line)
    elif encoding.states:
        rows = jax.vmap(encoding)(jnp.linspace(0, encoding.states - 1, 256).round().astype(int))
    else:
        starts = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 16))[0]
        rows = jax.vmap(encoding)(starts)
    return jnp.maximum((rows**2).sum(1).max(), 1e-12)


def value_function(algo: Any, state: Any, env: Environment) -> ValueFunction:
    """What has been learnt, as a function of one observation or a batch."""
    return algo.method(env).behaviour.holder.function.at(state.params)


def greedy_policy(algo: Any, state: Any, env: Environment) -> ValuePolicy:
    """Greedy in the learnt action values."""
    return ValuePolicy(value_function(algo, state, env), env.action_space, env.mask_lookup())
