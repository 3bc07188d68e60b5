"""Actions that are functions of where the actuator is.

After Pan et al., "Reinforcement learning with function-valued action spaces for partial
differential equation control" (2018). A descriptor is a few numbers, such as coordinates. The
networks are smooth in it, and their size does not grow with the number of actuators.
"""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, as_size, require
from rljax.core.networks import Direct, dense, flatten_features
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.spaces import Box
from rljax.core.struct import replace
from rljax.deep.q_actor_critic import QActorCritic
from rljax.deep.replay_actor_critic import ActorCriticSettings
from rljax.deep.sac import SAC
from rljax.deep.settings import DeepSettings, actor_body, critic_body

# A smooth action's means are a small part of its bounds. This brings them to order 1.
_ACTION_GAIN = 8


class Shapes(nn.Module):
    """`count` waves φ_k(c) = √2 cos(ω_k · c + θ_k), with learned ω and θ, as [descriptors, count].

    Attributes:
        descriptors: Rows of numbers, as tuples because a module must be hashable.
        units: The mean and the deviation that standardise them.
    """

    descriptors: tuple[tuple[float, ...], ...]
    units: tuple[tuple[float, ...], ...]
    count: int

    @nn.compact
    def __call__(self) -> jax.Array:
        inputs = jnp.asarray((np.array(self.descriptors) - self.units[0]) / self.units[1], float)
        frequencies = self.param("frequencies", jax.random.normal, (inputs.shape[1], self.count))
        phases = self.param("phases", jax.random.uniform, (1, self.count))
        return math.sqrt(2) * jnp.cos(inputs @ frequencies + 2 * jnp.pi * phases)


def _projected(name: str, values: Any, shapes: jax.Array) -> jax.Array:
    values = flatten_features(values)
    if values.shape[1] != len(shapes):
        raise ValueError(f"There are {len(shapes)} descriptors of {name}, not {values.shape[1]}.")
    return values @ shapes


class Sensed(nn.Module):
    """A body that sees a field only through its means against the shapes."""

    body: nn.Module
    shapes: Shapes

    def __call__(self, inputs: Any, *action: jax.Array) -> jax.Array:
        shapes = self.shapes()
        return self.body(_projected("sensors", inputs, shapes) / len(shapes), *action)


class ActuatorActor(nn.Module):
    """a(s, c) = mean_k b_k(s) φ_k(c), for each descriptor c. `has_std` adds a log deviation."""

    body: nn.Module
    shapes: Shapes
    has_std: bool

    @nn.compact
    def __call__(self, inputs: Any) -> jax.Array:
        features, shapes = flatten_features(self.body(inputs)), self.shapes()
        weights = [dense(self.shapes.count, 0.01)(features) for _ in range(1 + self.has_std)]
        return jnp.hstack([x @ shapes.T / self.shapes.count for x in weights])


class ActuatorCritic(nn.Module):
    """A body for Q(s, a) that sees the action through its means against the shapes and itself."""

    body: nn.Module
    shapes: Shapes

    def __call__(self, inputs: Any, action: jax.Array) -> jax.Array:
        action = flatten_features(action)
        weight = _ACTION_GAIN / action.shape[1]
        features = self.body(inputs, _projected("actuators", action, self.shapes()) * weight)
        return jnp.hstack([features, jnp.sum(action**2, 1, keepdims=True) * weight])


def with_actuators(algo: Any, descriptors: Any, *, sensors: Any = None, shapes: int = 16) -> Any:
    """The same learner, with an actor that takes each actuator's descriptor as an input.

    Its hidden layers, or its own networks, now give the weights of a few shapes. A critic of
    actions sees them through shapes too. Explore with `ParameterNoise` where you can: it is
    smooth, whereas independent noise on many actuators cancels out.

    Args:
        descriptors: [actuators] or [actuators, d], in the order of the flattened action.
        sensors: If the observation is a field too, the descriptors of its entries.
        shapes: The number of learned functions of the descriptor that a field is made of.

    >>> import rljax
    >>> algo = with_actuators(rljax.DDPG(), np.linspace(0, 1, 200))
    """
    if not isinstance(algo, DeepSettings) or not hasattr(algo, "critic_network"):
        raise TypeError(
            "with_actuators needs a deep learner with an actor, such as DDPG or PPO, not "
            f"{type(algo).__name__}. Put wrappers around its result."
        )
    if isinstance(algo.network, Direct) or isinstance(algo.critic_network, Direct):
        raise TypeError("with_actuators adds the last layers: give networks without Direct.")

    def shapes_of(name: str, descriptors: Any) -> Shapes:
        rows = _rows(name, descriptors)
        units = np.array([rows.mean(0), np.where(rows.std(0) > 0, rows.std(0), 1)])
        return Shapes(_frozen(rows), _frozen(units), as_size("shapes", shapes))

    sees_action = isinstance(algo, ActorCriticSettings | QActorCritic)
    has_std = isinstance(algo, SAC) or getattr(algo, "state_dependent_std", False)
    actor, critic = actor_body(algo), critic_body(algo, sees_action)
    if sensors is not None:
        actor, critic = (Sensed(body, shapes_of("sensors", sensors)) for body in (actor, critic))
    if sees_action:
        critic = ActuatorCritic(critic, shapes_of("descriptors", descriptors))
    actor = Direct(ActuatorActor(actor, shapes_of("descriptors", descriptors), has_std))
    return replace(algo, network=actor, critic_network=critic)


def at_actuators(
    policy: NetworkPolicy, descriptors: Any, *, sensors: Any = None
) -> Callable[[Any], jax.Array]:
    """The best action [actuators] of a policy from `with_actuators`, at other descriptors.

    Args:
        sensors: Other sensors, spread as evenly as the first. The observation is then [sensors].
    """
    actor: Any = getattr(getattr(getattr(policy, "actor", None), "body", None), "module", None)
    if not isinstance(actor, ActuatorActor) or not isinstance(policy.action_space, Box):
        raise TypeError("at_actuators needs the policy of a learner from with_actuators.")
    low, high, encoder = policy.action_space.low, policy.action_space.high, policy.encoder
    if low.min() != low.max() or high.min() != high.max():
        raise ValueError("Other actuators have no bounds, unless all have the same ones.")
    actor = _moved(actor, "descriptors", descriptors)
    if sensors is not None:
        if not isinstance(actor.body, Sensed) or encoder.moments is not None:
            raise ValueError(
                "To move the sensors, train with sensors= and without normalize_observations."
            )
        actor = actor.clone(body=_moved(actor.body, "sensors", sensors))
        encoder = Encoder(((len(actor.body.shapes.descriptors),),), (0,), None)
    count, weights = len(actor.shapes.descriptors), dict(policy.params["params"])
    if "log_std" in weights:
        # These belong to the old actuators, and the best action does not depend on them.
        weights["log_std"] = jnp.zeros((1, count))
    network, space = policy.actor.clone(body=Direct(actor)), Box(low.min(), high.max(), (count,))
    return NetworkPolicy(network, {"params": weights}, encoder, space).__call__


def _moved(module: Any, name: str, descriptors: Any) -> Any:
    rows, known = _rows(name, descriptors), len(module.shapes.units[0])
    if rows.shape[1] != known:
        raise ValueError(
            f"Each of {name} has {rows.shape[1]} numbers, but had {known} in training."
        )
    return module.clone(shapes=module.shapes.clone(descriptors=_frozen(rows)))


def _rows(name: str, descriptors: Any) -> np.ndarray:
    rows = np.asarray(as_numbers(name, descriptors), float)
    if rows.ndim not in (1, 2) or not rows.size:
        raise ValueError(f"{name} must have shape [n] or [n, d], not {rows.shape}.")
    require(np.isfinite(rows), name, rows, "must be finite")
    return rows.reshape(len(rows), -1)


def _frozen(rows: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, rows.tolist()))
