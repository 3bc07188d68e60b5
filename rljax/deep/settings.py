"""The settings that all deep learners share, and the networks and optimisers that they describe."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rljax.core.descent import clipped
from rljax.core.environment import Environment
from rljax.core.fields import Positive, Probability, Size, Sizes
from rljax.core.networks import MLP, Direct, FeaturesThenAction, QNetwork
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.schedules import rate_at
from rljax.core.spaces import Discrete, is_space
from rljax.core.struct import struct

# `penalty(policy, batch)` is added to an actor's loss. The policy holds the weights that are being
# differentiated, and the batch has `observation`, `action` and `action_mask` on one leading axis.
# It gives one number, or one per sample.
Penalty: TypeAlias = Callable[[NetworkPolicy, Any], Any] | None

# These give the same steps on one long vector, which compiles and runs faster than many arrays.
_ELEMENTWISE = (optax.adam, optax.adamw, optax.rmsprop)


@struct
class DeepSettings:
    """Fields only: each algorithm's own file says what is done with them.

    Attributes:
        rollout_length: The steps that each environment takes in one iteration.
        optimizer: An optax factory, called with the learning rate.
        max_grad_norm: The most that each network's gradient may measure, or None.
        normalize_observations: Whether to standardise them by running moments.
        normalize_rewards: Whether to divide them by the running size of returns.
        noise_correlation: The chance that a step reuses the last one's exploration noise, which
            is then the noise's correlation in time. None is 0.
        network: A flax module to use in place of the MLP. Actor and critic each get their own.
    """

    _: KW_ONLY
    num_envs: Size = 16
    rollout_length: Size = 64
    batch_size: Size = 128
    optimizer: Callable[..., optax.GradientTransformation] = optax.adam
    max_grad_norm: Positive | None = None
    normalize_observations: bool = False
    normalize_rewards: bool = False
    noise_correlation: Probability | None = None
    hidden_sizes: Sizes = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = jnp.tanh
    network: nn.Module | None = None

    @property
    def steps_per_iteration(self) -> int:
        """The environment steps in one iteration."""
        return self.num_envs * self.rollout_length


def optimizer_at(algo: DeepSettings, rate: Any, steps: Any = 0) -> optax.GradientTransformation:
    """The optimiser for this learning rate, after `steps` environment steps."""
    optimizer = clipped(algo.optimizer(rate_at(rate, steps)), algo.max_grad_norm)
    return optax.flatten(optimizer) if algo.optimizer in _ELEMENTWISE else optimizer


def actor_body(algo: DeepSettings) -> nn.Module:
    """The user's module, or the MLP."""
    return algo.network or MLP(algo.hidden_sizes, algo.activation)


def critic_body(algo: Any, sees_action: bool = False) -> nn.Module:
    """`critic_network`, or else one like the actor's, unless that gives the actions directly."""
    mlp = MLP(algo.hidden_sizes, algo.activation)
    if algo.critic_network or algo.network is None or isinstance(algo.network, Direct):
        return algo.critic_network or mlp
    return FeaturesThenAction(algo.network, mlp) if sees_action else algo.network


def q_function(algo: Any, env: Environment, encoder: Encoder) -> Callable[..., Any]:
    """The critic as `q(params, observations, actions)`, on raw observations."""
    network, space = _q_network(algo, env), env.action_space
    return lambda params, seen, action=None: network.apply(params, encoder(seen), space, action)


def initial_q_params(algo: Any, key: jax.Array, env: Environment, encoder: Encoder) -> Any:
    """Fresh weights for `q_function`."""
    space = env.action_space
    action = None if isinstance(space, Discrete) else jnp.zeros((1, *space.shape))
    return _q_network(algo, env).init(key, example_inputs(env, encoder), space, action)


def _q_network(algo: Any, env: Environment) -> QNetwork:
    return QNetwork(critic_body(algo, sees_action=not isinstance(env.action_space, Discrete)))


def example_inputs(env: Environment, encoder: Encoder) -> Any:
    """A batch of one encoded observation, to initialise a network with."""
    return encoder(env.reset(jax.random.key(0))[0])


def initial_policy(
    algo: DeepSettings,
    actor: nn.Module,
    key: jax.Array,
    env: Environment,
    given: NetworkPolicy | None,
    **options: Any,
) -> NetworkPolicy:
    """The actor with fresh weights, or with the weights and encoder of the `given` policy."""
    space = env.action_space
    if not is_space(space):
        raise TypeError(
            f"{type(algo).__name__} needs one Discrete or Box of actions, but this environment "
            f"has a {type(space).__name__} of them. Join them into one."
        )
    encoder = Encoder.of(env, algo.normalize_observations) if given is None else given.encoder
    params = actor.init(key, example_inputs(env, encoder), space, **options)
    if given is not None:
        needed, found = jax.tree.map(jnp.shape, (params, given.params))
        if needed != found:
            raise ValueError(
                f"The policy to start from has weights {found}, but {type(algo).__name__}'s actor "
                f"has {needed}. Give both the same network."
            )
        params = given.params
    return NetworkPolicy(actor, params, encoder, space, env.mask_lookup())


def with_params(policy: Any, params: Any) -> Any:
    """The same policy with other weights."""
    return policy.replace(params=params)


def penalty_of(penalty: Penalty, policy: NetworkPolicy, batch: Any) -> Any:
    """What `penalty` adds to the actor's loss, which is 0 if there is none."""
    return 0.0 if penalty is None else penalty(policy, batch)
