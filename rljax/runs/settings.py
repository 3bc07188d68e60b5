"""Search spaces: grids, lists of settings, and random draws."""

import ast
import contextlib
import dataclasses
import itertools
import math
import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from rljax.core.checks import as_size, unknown
from rljax.core.env import Env
from rljax.core.fields import Positive
from rljax.core.random import as_seed
from rljax.core.struct import replace_paths, struct
from rljax.runs.inputs import refuse_batches

Setting = dict[str, Any]
Space = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]] | None


@struct
class Uniform:
    """Numbers spread evenly from `low` to `high`."""

    low: float
    high: float

    def __call__(self, quantile: float) -> float:
        return self.low + quantile * (self.high - self.low)


@struct
class LogUniform:
    """Numbers whose logarithms are spread evenly from `low` to `high`."""

    low: Positive
    high: Positive

    def __call__(self, quantile: float) -> float:
        return float(self.low * (self.high / self.low) ** quantile)


def draw_settings(
    ranges: Mapping[str, Any],
    count: int,
    *,
    method: Literal["sobol", "random"] = "sobol",
    seed: int = 0,
) -> list[Setting]:
    """Settings for `sweep`, drawn from a `Uniform`, a `LogUniform` or a list of choices per field.

    A larger `count` keeps the earlier draws, so a stored sweep can be extended. Sobol points cover
    the space more evenly than random ones, most of all when `count` is a power of two.

    >>> drawn = draw_settings({"max_kl": LogUniform(1e-3, 1e-1), "num_envs": [8, 16]}, 4)
    >>> sorted(setting["num_envs"] for setting in drawn)
    [8, 8, 16, 16]
    """
    from scipy.stats import qmc

    rng, count = np.random.default_rng(as_seed(seed)), as_size("count", count)
    if method not in ("sobol", "random"):
        raise ValueError(unknown("method", method, ("sobol", "random")))
    for name, span in ranges.items():
        if isinstance(span, tuple) and len(span) == 2:
            raise TypeError(
                f"{name} is {span}. Write rljax.Uniform{span} for a range, or a list for choices."
            )
    choices = {name: _axis(name, span) for name, span in ranges.items() if not callable(span)}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About powers of two.
        sobol = qmc.Sobol(len(ranges), rng=rng) if method == "sobol" else None
        points = rng.random((count, len(ranges))) if sobol is None else sobol.random(count)
    return [
        {
            name: choices[name][int(u * len(choices[name]))] if name in choices else span(u)
            for (name, span), u in zip(ranges.items(), point, strict=True)
        }
        for point in points.tolist()
    ]


@dataclasses.dataclass(frozen=True)
class Layout:
    """The settings and seeds of a sweep, whose runs go setting by setting.

    Attributes:
        columns: For a grid, each field's values. For a list, each field's value in every setting.
        listed: The number of settings in a list, and None for a grid.
    """

    columns: dict[str, list[Any]]
    listed: int | None
    seeds: list[int]

    @staticmethod
    def of(space: Space, seeds: int | Iterable[int]) -> "Layout":
        """Checked."""
        seeds = seeds if isinstance(seeds, Iterable) else range(as_size("seeds", seeds))
        seeds = _axis("seeds", [as_seed(seed) for seed in seeds])
        if isinstance(space, Mapping | None):
            return Layout({name: _axis(name, x) for name, x in (space or {}).items()}, None, seeds)
        is_list = isinstance(space, list | tuple) and all(isinstance(x, Mapping) for x in space)
        if not is_list or not space:
            raise TypeError(
                'The settings must be a grid, such as {"max_kl": [0.01, 0.03]}, or a list of '
                f"dicts, and not {space!r:.80}."
            )
        names = dict.fromkeys(name for setting in space for name in setting)
        columns = {name: [setting.get(name, _UNSET) for setting in space] for name in names}
        return Layout(columns, len(space), seeds)

    @property
    def dims(self) -> dict[str, int]:
        """The dimensions that the settings span."""
        if self.listed is not None:
            return {"setting": self.listed}
        return {name: len(values) for name, values in self.columns.items()}

    def settings(self) -> list[Setting]:
        """In the order of the runs."""
        rows: Iterable[Any] = itertools.product(*self.columns.values())
        if self.listed is not None:
            rows = ([values[i] for values in self.columns.values()] for i in range(self.listed))
        return [
            {n: x for n, x in zip(self.columns, row, strict=True) if x is not _UNSET}
            for row in rows
        ]

    def coordinates(self) -> dict[str, Any]:
        """For xarray."""
        named = {name: labels(values) for name, values in self.columns.items()}
        if self.listed is None:
            return named | {"seed": self.seeds}
        along = {name: ("setting", values) for name, values in named.items()}
        return {"setting": range(self.listed), **along, "seed": self.seeds}

    def find(self, chosen: Mapping[str, Any]) -> int:
        """The position of the setting that has these values, or this number as `setting`."""
        for name in chosen.keys() - self.columns.keys() - self.dims.keys():
            raise TypeError(unknown("swept field", name, self.columns | self.dims))
        matches = np.ones(tuple(self.dims.values()), bool)
        for name, value in chosen.items():
            values = self.columns.get(name, list(range(self.listed or 0)))
            names, wanted = labels(values), (labels([value])[0], _name(value))
            fits = np.array([x is value or n in wanted for x, n in zip(values, names, strict=True)])
            if not fits.any():
                raise ValueError(f"{name}={value!r} was not swept. The values are {names!s:.300}.")
            matches &= fits.reshape([-1 if dim in (name, "setting") else 1 for dim in self.dims])
        if matches.sum() != 1:
            raise ValueError(
                f"{matches.sum()} settings match {dict(chosen)}. Choose one by {list(self.dims)}."
            )
        return int(matches.argmax())

    def to_json(self) -> dict[str, Any]:
        """With values by their labels."""
        columns = {name: np.array(labels(x)).tolist() for name, x in self.columns.items()}
        return dataclasses.asdict(dataclasses.replace(self, columns=columns))

    @staticmethod
    def from_json(content: dict[str, Any]) -> "Layout":
        """A value that is not a Python literal stays as its label."""
        unset = None if content["listed"] is None else repr(_UNSET)
        columns = {
            name: [_UNSET if label == unset else literal(label) for label in column]
            for name, column in content["columns"].items()
        }
        return Layout(columns, content["listed"], content["seeds"])


class _Unset:
    def __repr__(self) -> str:
        return "default"


_UNSET = _Unset()


def literal(text: Any) -> Any:
    """The number, tuple or constant that a text spells, or else the text."""
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def labels(values: Sequence[Any]) -> list[Any]:
    """Coordinates for an axis: its values if all are numbers, and otherwise their names."""
    if all(isinstance(value, numbers.Real | np.bool_) for value in values):
        return list(values)
    names = [_name(value) for value in values]
    # Different functions can share a name, and large arrays are printed in part.
    is_opaque = [callable(x) or math.prod(getattr(x, "shape", ())) > 8 for x in values]
    alike = {
        name: {id(x) for x, n in zip(values, names, strict=True) if n == name} for name in names
    }
    return [
        f"{name} #{i}" if opaque and len(alike[name]) > 1 else name
        for i, (name, opaque) in enumerate(zip(names, is_opaque, strict=True))
    ]


def _name(value: Any) -> str:
    if isinstance(value, list):
        value = tuple(value)
    return " ".join(str(getattr(value, "__name__", value)).split())


def _axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, Uniform | LogUniform):
        raise TypeError(f"{name} has a range, which a grid cannot list. Use rljax.draw_settings.")
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"The values of {name} must be a list, such as [{values!r}].")
    values = list(np.asarray(values) if isinstance(values, jax.Array) else values)
    # As the decimals that they print as, so that 0.1 finds its run.
    values = [float(str(x)) if isinstance(x, np.float32) else x for x in values]
    if not values:
        raise ValueError(f"{name} has no values. Give it at least one.")
    if len(set(labels(values))) < len(values):
        raise ValueError(f"{name} repeats a value: {values!r:.200}. List each once.")
    return values


def _in_env(env: Any, path: str) -> str:
    """`params.mass` as `mass`, so that the `Env` also sets the parameters that depend on it."""
    name = path.removeprefix("params.")
    return name if isinstance(env, Env) and "." not in name and name not in vars(env) else path


def configured(algo: Any, env: Any, setting: Mapping[str, Any]) -> tuple[Any, Any]:
    """The algorithm and the environment with a setting applied."""
    of_env = {_in_env(env, path[4:]): x for path, x in setting.items() if path.startswith("env.")}
    of_algo = {path: value for path, value in setting.items() if not path.startswith("env.")}
    algo, env = replace_paths(algo, of_algo), replace_paths(env, of_env)
    refuse_batches(algo, env)
    return algo, env
