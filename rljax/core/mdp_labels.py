"""Names for the states and actions of an MDP, and solutions as tables that use them."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rljax.core.checks import unknown


@dataclasses.dataclass(frozen=True)
class Product:
    """Every combination of some named variables, numbered with the last one varying fastest."""

    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]

    @staticmethod
    def of(role: str, variables: Any) -> "Product":
        """From `{name: values}`, or from the values of one variable, which is named `role`."""
        named = variables if isinstance(variables, Mapping) else {role: variables}
        levels = []
        for name, values in named.items():
            values = range(values) if isinstance(values, int | np.integer) else values
            values = tuple(values.tolist() if hasattr(values, "tolist") else values)
            if not values or len(set(values)) < len(values):
                raise ValueError(f"{name} must list at least one value, and each only once.")
            levels.append(values)
        if not levels:
            raise ValueError(f"There must be at least one {role} variable.")
        return Product(tuple(named), tuple(levels))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each variable."""
        return tuple(map(len, self.levels))

    @property
    def size(self) -> int:
        """The number of combinations."""
        return math.prod(self.shape)

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.names, self.levels))

    def __hash__(self) -> int:
        return self._hash

    def columns(self, numbers: Any = None) -> dict[str, np.ndarray]:
        """The value of each variable in these combinations, or in all."""
        numbers = np.arange(self.size) if numbers is None else np.asarray(numbers)
        places = np.unravel_index(numbers.ravel(), self.shape)
        return {
            name: as_column(level)[place].reshape(numbers.shape)
            for name, level, place in zip(self.names, self.levels, places, strict=True)
        }

    def parts(self, point: Any) -> tuple[Any, ...]:
        """One entry per variable, from a dict, a tuple, or the bare value of the only variable."""
        if isinstance(point, Mapping):
            for name in point.keys() - set(self.names):
                raise ValueError(unknown("variable", name, self.names))
            parts = tuple(point[name] for name in self.names if name in point)
        elif len(self.names) == 1 and (
            type(point) is not tuple or type(self.levels[0][0]) is tuple
        ):
            parts = (point,)
        else:
            parts = tuple(point) if np.iterable(point) else (point,)
        if len(parts) != len(self.names):
            raise ValueError(f"{point!r:.80} must give one value for each of {self.names}.")
        return parts

    def numbers(self, columns: Any) -> np.ndarray:
        """The number of each combination in arrays of values, and -1 for one that is not listed."""
        places = np.broadcast_arrays(*map(_places, self.levels, columns))
        numbers = np.ravel_multi_index(tuple(places), self.shape, mode="clip")
        return np.where(np.min(places, axis=0) < 0, -1, numbers)

    def number(self, point: Any) -> int:
        """The number of one combination."""
        number = int(self.numbers([as_column([part]) for part in self.parts(point)])[0])
        if number < 0:
            raise ValueError(f"{point!r} is not among the listed values of {self.names}.")
        return number

    def law(self, initial: Any) -> Any:
        """A law over the combinations: None, a list or an array as it is, or all on one point."""
        if initial is None or isinstance(initial, list) or getattr(initial, "shape", ()) != ():
            return initial
        return np.arange(self.size) == self.number(initial)

    def describe(self, number: int) -> str:
        """One combination, for a message."""
        return ", ".join(f"{name}={value}" for name, value in self.columns(number).items())


def as_column(values: Any) -> np.ndarray:
    """A vector of labels: numbers if all are, and otherwise the objects themselves."""
    if all((np.isscalar(x) and not isinstance(x, str)) or hasattr(x, "at") for x in values):
        return np.asarray(values)
    return np.fromiter(values, object, len(values))


def _places(level: tuple[Any, ...], values: Any) -> np.ndarray:
    known, values = as_column(level), np.asarray(values)
    if known.dtype == object or values.dtype.kind not in "biuf":
        place_of = {label: place for place, label in enumerate(level)}
        return np.vectorize(lambda label: place_of.get(label, -1), otypes=[int])(values)
    order = np.argsort(known)
    ranked = known[order].astype(float)
    nearest = np.searchsorted((ranked[1:] + ranked[:-1]) / 2, values)
    # 0.1 + 0.2 is meant to be 0.3.
    slack = 1e-4 * np.diff(ranked).min(initial=1)
    return np.where(abs(ranked[nearest] - values) <= slack, order[nearest], -1)


@dataclasses.dataclass(frozen=True)
class Labels:
    """What the numbered states and actions stand for, and whether rewards are negated costs."""

    states: Product
    actions: Product
    minimize: bool = False

    def describe(self, state: int, action: int) -> str:
        """One pair, for a message."""
        return f"{self.states.describe(state)}, {self.actions.describe(action)}"

    def table(self, result: Any) -> Any:
        """A pandas table of a solver's result, or of an array [..., S], with one row per state."""
        import pandas as pd

        is_solution = hasattr(result, "policy")
        fields = result._asdict() if is_solution else {"values": result}
        sign, value = (-1, "cost") if self.minimize else (1, "value")
        titles = {"values": value, "gain": f"average_{value}", "bias": "bias"}
        data = {titles[n]: sign * np.asarray(fields[n]) + 0 for n in titles if n in fields}
        shape = next(iter(data.values())).shape
        if shape[-1:] != (self.states.size,):
            raise ValueError(f"The values have shape {shape}, but must end in {self.states.size}.")
        axes = [f"batch_{i}" for i in range(len(shape) - 1)]
        if is_solution:
            actions = np.asarray(result.policy)
            actions = actions.argmax(-1) if actions.dtype.kind == "f" else actions
            if actions.shape != shape:  # A finite horizon, whose last values follow no decision.
                shape, axes[-1], data = actions.shape, "period", {value: data[value][..., :-1, :]}
            data |= self.actions.columns(np.maximum(actions, 0))
        *places, states = np.indices(shape).reshape(len(shape), -1)
        index = dict(zip(axes, places, strict=True)) | self.states.columns(states)
        columns = {name: column.ravel() for name, column in data.items()}
        return pd.DataFrame(index | columns).set_index(list(index))
