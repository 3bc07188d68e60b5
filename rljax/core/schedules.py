"""Rates that change as a run goes on. Each counts environment steps and carries its duration."""

from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.fields import NonNegative, Positive, Rate
from rljax.core.struct import struct


@struct
class Linear:
    """From `start` to `end` in a straight line over `duration` steps, and `end` from then on.

    >>> float(Linear(1.0, 0.0, duration=100)(25))
    0.75
    """

    start: float
    end: float
    duration: Positive

    def __call__(self, steps: Any) -> jax.Array:
        progress = jnp.minimum(steps / self.duration, 1)
        return (1 - progress) * self.start + progress * self.end


@struct
class Exponential:
    """From `start` to `end` by a constant factor over `duration` steps, and `end` from then on."""

    start: Positive
    end: Positive
    duration: Positive

    def __call__(self, steps: Any) -> jax.Array:
        return self.start * (self.end / self.start) ** jnp.minimum(steps / self.duration, 1)


@struct
class Harmonic:
    """`start / (1 + n / duration)`, which has halved after `duration` steps.

    It meets the Robbins-Monro conditions, and `Harmonic(1, 1)` makes a running mean.
    """

    start: NonNegative = 1.0
    duration: Positive = 1.0

    def __call__(self, steps: Any) -> jax.Array:
        return jnp.asarray(self.start * self.duration / (self.duration + steps))


@struct
class ByVisits:
    """A schedule that counts the earlier visits to a table's entry, in place of steps."""

    schedule: Rate = Harmonic()

    def __call__(self, visits: Any) -> jax.Array:
        return rate_at(self.schedule, visits)


def rate_at(rate: Any, steps: Any, visits: Any = None) -> jax.Array:
    """The value of a number or a schedule after `steps` environment steps."""
    if isinstance(rate, ByVisits):
        if visits is None:
            raise TypeError("ByVisits needs a table of visits. Here, use a schedule of steps.")
        return rate(visits)
    return jnp.asarray(rate(steps) if callable(rate) else rate, float)
