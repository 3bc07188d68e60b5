"""Annotations for the fields of a `struct`: what is traced, and which values are allowed.

| Annotation | Holds | Traced |
|---|---|---|
| `float`, `Positive`, `NonNegative`, `Fraction` | a number | yes |
| `Rate`, `Probability` | a number or a schedule | yes |
| `int`, `Size`, `Sizes`, `bool`, `str`, `Literal`, `tuple` | a size or a choice | no |
| `Callable`, a flax module, `Static[X]` | anything hashable | no |
| anything else | an array or a pytree | yes |

Each may be written `X | None`.
"""

import collections.abc
import functools
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, as_size, is_concrete, require, unknown

T = TypeVar("T")
Cast = Callable[[str, Any], Any]


class Kind(NamedTuple):
    """How a field is stored. `cast(name, value)` checks a value and returns its stored form."""

    cast: Cast
    static: bool = False
    number: bool = False


def real(holds: Callable[[Any], Any], rule: str) -> Kind:
    """A traced number, or a batch of them, for which `holds` must be true."""

    def cast(name: str, value: Any) -> Any:
        array = as_numbers(name, value)
        if not is_concrete(array):
            return array.astype(float)
        require(holds(array), name, array, rule)
        return float(array) if array.ndim == 0 else jnp.asarray(array, float)

    return Kind(cast, number=True)


def _or_schedule(number: Kind) -> Kind:
    def cast(name: str, value: Any) -> Any:
        if not callable(value):
            return number.cast(name, value)
        for end in ("start", "end"):
            if hasattr(value, end):
                number.cast(f"{name}.{end}", getattr(value, end))
        return as_pytree_callable(value)

    return Kind(cast, number=True)


def as_pytree_callable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable that `jit` accepts as an argument, equal each time for the same function."""
    return jax.tree_util.Partial(function) if jax.tree_util.all_leaves([function]) else function


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    if np.ndim(value) != 1:
        raise TypeError(f"{name} must be a sequence of sizes such as (64, 64), not {value!r}.")
    return tuple(as_size(f"{name}[{i}]", size) for i, size in enumerate(value))


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _choice(options: tuple[Any, ...], name: str, value: Any) -> Any:
    if value not in options:
        raise ValueError(unknown(name, value, map(str, options)))
    return value


def _hashable(name: str, value: Any) -> Any:
    value = tuple(value) if isinstance(value, list) else value
    try:
        hash(value)
    except TypeError as error:
        raise TypeError(
            f"{name} is static, so it must be hashable ({error}). Use tuples in place of lists."
        ) from None
    return value


def _function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r:.80}. Pass it uncalled.")
    return _hashable(name, value)


def _module(name: str, value: Any) -> Any:
    if not isinstance(value, nn.Module):
        raise TypeError(f"{name} must be an instance of a flax linen module, not {value!r:.80}.")
    return _hashable(name, value)


FINITE = real(np.isfinite, "must be finite")
POSITIVE = real(lambda x: np.isfinite(x) & (x > 0), "must be positive and finite")
NON_NEGATIVE = real(lambda x: np.isfinite(x) & (x >= 0), "must be finite and at least 0")
FRACTION = real(lambda x: (x >= 0) & (x <= 1), "must lie between 0 and 1")
STATIC = Kind(_hashable, static=True)
SUBTREE = Kind(lambda name, value: value)

Positive: TypeAlias = Annotated[float | jax.Array, POSITIVE]
NonNegative: TypeAlias = Annotated[float | jax.Array, NON_NEGATIVE]
Fraction: TypeAlias = Annotated[float | jax.Array, FRACTION]
Rate: TypeAlias = Annotated[Any, _or_schedule(NON_NEGATIVE)]
Probability: TypeAlias = Annotated[Any, _or_schedule(FRACTION)]
Size: TypeAlias = Annotated[int, Kind(as_size, static=True)]
Sizes: TypeAlias = Annotated[tuple[int, ...], Kind(_sizes, static=True)]
Static: TypeAlias = Annotated[T, STATIC]

_PLAIN = {
    float: FINITE,
    int: Kind(functools.partial(as_size, minimum=0), static=True),
    bool: Kind(_flag, static=True),
    str: STATIC,
    tuple: STATIC,
    collections.abc.Callable: Kind(_function, static=True),
}


def kind_of(annotation: Any) -> Kind:
    """The kind of field that an annotation declares."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        kinds = [note for note in arguments[1:] if isinstance(note, Kind)]
        return kinds[-1] if kinds else kind_of(arguments[0])
    if origin is Literal:
        return Kind(functools.partial(_choice, arguments), static=True)
    if origin in (typing.Union, types.UnionType):
        options = [option for option in arguments if option is not type(None)]
        if len(options) > 1:
            return STATIC if all(kind_of(option).static for option in options) else SUBTREE
        cast, *flags = kind_of(options[0])
        return Kind(lambda name, value: None if value is None else cast(name, value), *flags)
    if isinstance(origin, type) and issubclass(origin, nn.Module):
        return Kind(_module, static=True)
    return _PLAIN.get(origin, SUBTREE)
