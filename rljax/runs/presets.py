"""`preset`: tuned settings by name."""

from typing import Any, NamedTuple

from rljax.core.checks import unknown
from rljax.envs import make
from rljax.runs.tuned import TUNED


class Preset(NamedTuple):
    """What `train` and `sweep` take."""

    algo: Any
    env: Any
    steps: int


def presets() -> list[tuple[str, str]]:
    """Every pair of names that `preset` accepts."""
    return [(name, env_name) for name, by_env in TUNED.items() for env_name in by_env]


def preset(name: str, env_name: str) -> Preset:
    """The tuned algorithm, its environment with the tuned discount, and the steps to train for.

    Schedules in it last for those steps: for another budget, change their `duration` too.

    Args:
        name: The algorithm's class name, in lower case.

    >>> algo, env, steps = preset("trpo", "Pendulum-v1")
    >>> type(algo).__name__, steps
    ('TRPO', 100000)
    """
    if not isinstance(name, str) or not isinstance(env_name, str):
        raise TypeError('preset takes two names, as in preset("trpo", "Pendulum-v1").')
    if (by_env := TUNED.get(name.lower())) is None:
        raise ValueError(unknown("preset algorithm", name, TUNED))
    if env_name not in by_env:
        raise ValueError(f"{name} has no preset for {env_name!r}, only for {', '.join(by_env)}.")
    algo, discount, steps = by_env[env_name]
    return Preset(algo, make(env_name, discount), steps)
