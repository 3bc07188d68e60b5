"""What the finite problems share: checked parameters, and building anew when one changes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.scipy.special
import numpy as np
import scipy  # It loads scipy.special on first use.

from rljax.core.checks import as_numbers, is_concrete
from rljax.core.fields import FINITE, Kind
from rljax.core.mdp import MDP
from rljax.core.mdp_tables import array_module
from rljax.core.struct import check_names

_EPISODE = ("time_limit", "initial")


def problem(build: Callable[..., MDP]) -> Callable[..., MDP]:
    """Let a problem take `time_limit` and `initial`, and its MDP `replace` any parameter."""
    signature = inspect.signature(build)

    @functools.wraps(build)
    def built(*args: Any, **settings: Any) -> MDP:
        check_names(build.__name__, settings, [*signature.parameters, *_EPISODE])
        episode = {name: settings.pop(name) for name in _EPISODE if name in settings}
        call = signature.bind(*args, **settings)
        call.apply_defaults()
        mdp = build(**call.arguments)
        mdp = mdp.replace(**episode) if episode else mdp
        vars(mdp)["recipe"] = functools.partial(built, **call.arguments, **episode)
        return mdp

    return built


def parameters(rank: int, kind: Kind = FINITE, **values: Any) -> list[Any]:
    """Checked numbers or batches of them, each followed by `rank` axes of length 1."""
    for name, value in values.items():
        kind.cast(name, value)
    return [as_numbers(n, x).astype(float)[(..., *[None] * rank)] for n, x in values.items()]


def where(condition: Any, yes: Any, no: Any) -> Any:
    """`where` that stays in NumPy unless something is traced."""
    return array_module(condition, yes, no).where(condition, yes, no)


def poisson(mean: Any, count: Any) -> tuple[Any, Any]:
    """The chances that a Poisson variable equals `count`, and that it is at least `count`."""
    special = scipy.special if is_concrete(mean) else jax.scipy.special
    count = np.asarray(count, float)
    logarithm = special.xlogy(count, mean) - mean - scipy.special.gammaln(count + 1)
    at_least = where(count > 0, special.gammainc(np.maximum(count, 1), mean), 1.0)
    return array_module(mean).exp(logarithm), at_least


def dense(probabilities: Any, rewards: Any, discount: Any, **rest: Any) -> MDP:
    """`MDP.from_dense` for rewards [..., S, A], whatever their batch axes."""
    rank = max(probabilities.ndim - 3, rewards.ndim - 2)
    probabilities = probabilities[(None,) * (rank + 3 - probabilities.ndim)]
    return MDP.from_dense(
        probabilities, rewards[(None,) * (rank + 2 - rewards.ndim)], discount, **rest
    )
