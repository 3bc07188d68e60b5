"""What `Env` and `MDP` both offer to algorithms."""

from typing import Any, NamedTuple, Protocol

import jax


class Step(NamedTuple):
    """The outcome of one action, in gymnax's order.

    When the episode has ended, `observation` and `state` already belong to the next one.
    `info["final_observation"]` and `info["final_action_mask"]` describe where the action led.
    Both flags may be true: bootstrap unless `terminated`, and cut traces at either.
    """

    observation: Any
    state: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, Any]


class Environment(Protocol):
    """A pytree with pure `reset` and `step`, whose randomness can be drawn ahead of a loop."""

    @property
    def discount(self) -> Any: ...

    @property
    def time_limit(self) -> Any: ...

    @property
    def action_space(self) -> Any: ...

    @property
    def observation_space(self) -> Any: ...

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        """The first observation and state of an episode."""

    def noise(self, key: jax.Array, n: int) -> Any:
        """The randomness of `n` steps, as a pytree with a leading axis of length `n`."""

    def step(self, state: Any, action: Any, noise: Any) -> Step:
        """Take an action, using one entry of `noise`, and reset if the episode ends."""

    def action_mask(self, state: Any) -> jax.Array | None:
        """Which discrete actions are allowed, as bool [A]. None for continuous actions."""

    def mask_lookup(self) -> Any:
        """For policies to keep: a pytree `(observation, state) -> mask`, or None if no masks."""
