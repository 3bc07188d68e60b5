"""`preset`: tuned settings by name."""

from typing import Any, NamedTuple

from rljax.core.checks import unknown
from rljax.envs import make
from rljax.runs.tuned import TUNED

_BY_NAMES = {(type(row.algo).__name__.lower(), row.env_name): row for row in TUNED}


class Preset(NamedTuple):
    """What `train` and `sweep` take."""

    algo: Any
    env: Any
    steps: int


def presets() -> list[tuple[str, str]]:
    """Every pair of names that `preset` accepts."""
    return list(_BY_NAMES)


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
    envs = [env for algorithm, env in _BY_NAMES if algorithm == name.lower()]
    if not envs:
        raise ValueError(unknown("preset algorithm", name, dict(presets())))
    if env_name not in envs:
        raise ValueError(f"{name} has no preset for {env_name!r}, only for {', '.join(envs)}.")
    algo, _, discount, steps = _BY_NAMES[name.lower(), env_name]
    return Preset(algo, make(env_name, discount), steps)
