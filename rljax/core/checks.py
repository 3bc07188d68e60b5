"""Errors for bad input. Values are checked when concrete, and pass unchecked when traced."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


class ConvergenceError(RuntimeError):
    """An iterative solver stopped short of its tolerance."""


def is_concrete(*trees: Any) -> bool:
    """Whether no leaf is being traced by `jit`, `vmap` or `grad`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def require(holds: Any, name: str, values: Any, rule: str) -> None:
    """Raise a ValueError that shows the first entry of `values` for which `holds` is false."""
    if not is_concrete(holds, values) or np.all(holds):
        return
    index = tuple(int(i) for i in np.argwhere(~np.asarray(holds))[0])
    place = f"{name}{list(index)}" if index else name
    value = np.broadcast_to(values, np.shape(holds))[index]
    raise ValueError(f"{place} is {value!s}, but {rule}.")


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(by_lower_case.values())}."


def as_numbers(name: str, value: Any) -> Any:
    """A list, number or array as an array, kept on the host unless it is traced."""
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        array = np.asarray(value) if is_concrete(value) else jnp.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a real number or an array of them, not {value!r:.80}.")
    return array


def as_size(name: str, value: Any, minimum: int = 1) -> int:
    """A whole number as a Python int. `1e5` is accepted, and `2.5` is not."""
    if not is_concrete(value):
        raise TypeError(f"{name} fixes a shape, so it cannot be traced: pass a Python int.")
    is_array = isinstance(value, jax.Array | np.ndarray)
    if is_array and value.ndim == 0 and jnp.issubdtype(value.dtype, jnp.number):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r:.80}.")
    if not float(value).is_integer() or float(value) < minimum:
        raise ValueError(f"{name} is {value}, but must be a whole number of at least {minimum}.")
    return int(value)  # type: ignore[call-overload]
