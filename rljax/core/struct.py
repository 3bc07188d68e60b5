"""The dataclass decorator that algorithms, schedules, policies and problems share."""

import dataclasses
import functools
import typing
from collections.abc import Iterable
from typing import Any, TypeVar, dataclass_transform

import jax

from rljax.core.checks import unknown
from rljax.core.fields import Kind, kind_of

T = TypeVar("T")
_cached: Any = functools.cache  # Its own annotations refuse a class as an argument.


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def struct(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree whose fields are checked and cast.

    Annotations say which fields are traced: see `rljax.core.fields`. Construction and `replace`
    check the values and then run the class's `__post_init__`. JAX's unflattening does neither, so
    gradients and shapes fit in the same class.

    >>> from rljax.core.fields import Positive, Size
    >>> @struct
    ... class Settings:
    ...     max_kl: Positive = 0.01
    ...     num_envs: Size = 8
    >>> Settings().replace(max_kl=1)
    Settings(max_kl=1.0, num_envs=8)
    >>> jax.tree.leaves(Settings())
    [0.01]
    """
    target: Any = cls
    own_check = getattr(cls, "__post_init__", None)

    def cast_fields(self: Any) -> None:
        for name, kind in _kinds(type(self)).items():
            object.__setattr__(self, name, kind.cast(name, getattr(self, name)))
        if own_check is not None:
            own_check(self)

    target.__post_init__ = cast_fields
    dataclasses.dataclass(frozen=True)(cls)
    dataclass_init = target.__init__

    @functools.wraps(dataclass_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        check_names(cls.__name__, kwargs, _kinds(cls))
        dataclass_init(self, *args, **kwargs)

    target.__init__ = init
    if not hasattr(cls, "replace"):
        target.replace = lambda self, **changes: dataclasses.replace(self, **changes)
    register(cls)
    return cls


def register(cls: type) -> None:
    """Make a dataclass a pytree whose annotations say which fields are static."""

    @functools.cache  # Annotations may name classes that are defined later.
    def names(static: bool) -> tuple[str, ...]:
        return tuple(name for name, kind in _kinds(cls).items() if kind.static == static)

    def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(self)
        return [values[name] for name in names(False)], tuple(values[n] for n in names(True))

    def flatten_with_keys(self: Any) -> tuple[Any, tuple[Any, ...]]:
        children, static = flatten(self)
        return list(zip(map(jax.tree_util.GetAttrKey, names(False)), children, strict=True)), static

    def unflatten(static: tuple[Any, ...], children: Iterable[Any]) -> Any:
        self: Any = object.__new__(cls)
        vars(self).update(zip(names(False) + names(True), (*children, *static), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def as_pytree(role: str, value: T) -> T:
    """Accept a pytree, or a plain dataclass, whose class then becomes one."""
    if jax.tree_util.all_leaves([value]):
        if not dataclasses.is_dataclass(value):
            raise TypeError(
                f"The {role} {type(value).__name__} must be a dataclass or a pytree. "
                "Decorate its class with @rljax.struct."
            )
        register(type(value))
    return value


@_cached
def _kinds(cls: Any) -> dict[str, Kind]:
    annotations = typing.get_type_hints(cls, include_extras=True)
    return {field.name: kind_of(annotations[field.name]) for field in dataclasses.fields(cls)}


def check_names(owner: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a field that `owner` does not have."""
    known = list(known)
    for name in names:
        if name in ("discount", "gamma") and not {name, "discount"} & {*known}:
            raise TypeError(
                f"{owner} has no {name}: it belongs to the problem. Pass discount= to "
                'rljax.make or to the MDP, and sweep it as "env.discount".'
            )
        if name not in known:
            raise TypeError(unknown(f"{owner} field", name, known))


def replace(value: T, /, **changes: Any) -> T:
    """A checked copy of any dataclass with some fields changed."""
    target: Any = value
    if not dataclasses.is_dataclass(value) and not hasattr(value, "replace"):
        raise TypeError(f"Cannot set {', '.join(changes)} on {value!r}, which has no fields.")
    if hasattr(target, "replace"):
        return target.replace(**changes)
    check_names(type(value).__name__, changes, (f.name for f in dataclasses.fields(target)))
    return dataclasses.replace(target, **changes)


def replace_paths(value: T, changes: dict[str, Any]) -> T:
    """`replace` with dotted names for nested fields, such as `"exploration.epsilon.end"`."""
    direct = {path: new for path, new in changes.items() if "." not in path}
    nested: dict[str, dict[str, Any]] = {}
    for path in changes.keys() - direct.keys():
        name, rest = path.split(".", 1)
        nested.setdefault(name, {})[rest] = changes[path]
    for name, inner in nested.items():
        if not hasattr(value, name):
            check_names(type(value).__name__, [name], getattr(value, "__dict__", ()))
        direct[name] = replace_paths(direct.get(name, getattr(value, name)), inner)
    return replace(value, **direct) if direct else value


def batched_numbers(value: Any) -> list[str]:
    """The dotted names of the fields that are declared as one number but hold an array of them."""
    if not dataclasses.is_dataclass(value):
        return []
    found = []
    for name, kind in _kinds(type(value)).items():
        field = getattr(value, name)
        if kind.number and getattr(field, "shape", ()) != ():
            found.append(name)
        elif hasattr(field, "__post_init__") and not kind.static:
            found += [f"{name}.{inner}" for inner in batched_numbers(field)]
    return found


def register_dataclasses(tree: T) -> T:
    """Make a pytree of every dataclass that is a leaf of `tree`, at any depth."""
    while classes := {type(x) for x in jax.tree.leaves(tree) if dataclasses.is_dataclass(x)}:
        for cls in classes:
            register(cls)
    return tree
