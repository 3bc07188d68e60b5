"""A pytree's structure as JSON, so that it can be rebuilt around its arrays with no pickle.

Classes and functions are recorded by name. Rebuilding runs no constructor, and looks names up only
in rljax and the libraries under it. Anything else must be handed in by the caller.
"""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from rljax.core.backend import is_key

# Whose classes may be looked up, and whose functions: the latter do arithmetic and nothing else.
_CLASS_PACKAGES = ("rljax", "flax", "optax", "gymnax")
_FUNCTION_MODULES = ("rljax.core", "rljax.deep", "jax.numpy", "jax.nn", "jax.lax")
_NOT_ARITHMETIC = {"load", "save", "savez", "fromfile"}


class MissingObjectError(LookupError):
    """What was saved names a class or a function that the caller has to supply."""


@dataclasses.dataclass(frozen=True)
class _Slot:
    index: int
    key_impl: str | None


def describe(tree: Any) -> Any:
    """The blueprint of a pytree of arrays, or of their shapes."""
    leaves, structure = jax.tree.flatten(tree)
    slots = [_Slot(i, _key_impl(leaf)) for i, leaf in enumerate(leaves)]
    return _describe(jax.tree.unflatten(structure, slots), {})


def _key_impl(leaf: Any) -> str | None:
    if not hasattr(leaf, "dtype") or not is_key(leaf):
        return None
    return str(jax.random.key_impl(jax.random.key(0, dtype=leaf.dtype)))


@functools.cache
def _public_names() -> dict[int, str]:
    """JAX's functions say that they live in private modules, which move."""
    modules = map(importlib.import_module, ("jax.lax", "jax.nn", "jax.numpy"))
    return {id(x): f"{m.__name__}:{n}" for m in modules for n, x in vars(m).items() if callable(x)}


def _name(thing: Any) -> str:
    return _public_names().get(id(thing)) or f"{thing.__module__}:{thing.__qualname__}"


def _describe(node: Any, met: dict[str, Any]) -> Any:
    """`met` gathers what each name stands for."""

    def named(thing: Any, name: str) -> str:
        met[name] = thing
        return name

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _describe(value, met) for name, value in values.items()}

    if isinstance(node, np.generic):
        node = node.item()
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, _Slot):
        return {"leaf": node.index, "key_impl": node.key_impl}
    if isinstance(node, jax.tree_util.Partial):
        return {"partial": _describe([node.func, node.args, node.keywords], met)}
    if type(node) in (list, tuple, dict):
        items = node.items() if isinstance(node, dict) else node
        return {type(node).__name__: [_describe(item, met) for item in items]}
    if isinstance(node, type) or inspect.isroutine(node) or id(node) in _public_names():
        return {"object": named(node, _name(node))}
    if isinstance(node, tuple | dict) or dataclasses.is_dataclass(node):
        return {"class": named(type(node), _name(type(node))), "fields": each(_fields(node))}
    return {"object": named(node, f"an instance of {_name(type(node))}")}


def _fields(node: Any) -> dict[str, Any]:
    if isinstance(node, tuple | dict):
        return dict(node) if isinstance(node, dict) else node._asdict()  # type: ignore[attr-defined]
    values = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if isinstance(node, nn.Module):
        # Flax's own initialisers are closures. Saved weights have no more use for them.
        return {n: x for n, x in values.items() if n != "parent" and not n.endswith("_init")}
    return values


def rebuild(
    blueprint: Any, leaves: Sequence[np.ndarray], using: Iterable[Any] = (), *, strict: bool = True
) -> Any:
    """The pytree. `using` holds the caller's own classes and functions, or things made of them.

    Unless `strict`, what cannot be found is rebuilt as a dict of its fields, so no array is lost.
    """
    supplied: dict[str, Any] = {}
    _describe(list(using), supplied)

    def find(name: str, stand_in: Any) -> Any:
        try:
            return _look_up(name, supplied)
        except MissingObjectError:
            if strict:
                raise
            return stand_in

    def build(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "leaf" in node:
            leaf, impl = jax.numpy.asarray(leaves[node["leaf"]]), node["key_impl"]
            return leaf if impl is None else jax.random.wrap_key_data(leaf, impl=impl)
        if "partial" in node:
            function, arguments, keywords = build(node["partial"])
            return jax.tree_util.Partial(function, *arguments, **keywords)
        if "object" in node:
            return find(node["object"], dict)
        if "class" in node:
            fields = {name: build(value) for name, value in node["fields"].items()}
            return _instance(find(node["class"], dict), fields)
        ((kind, items),) = node.items()
        return {"list": list, "tuple": tuple, "dict": dict}[kind](map(build, items))

    return build(blueprint)


def _look_up(name: str, supplied: dict[str, Any]) -> Any:
    if name in supplied:
        return supplied[name]
    module, _, attribute = name.partition(":")
    has_classes = module.split(".")[0] in _CLASS_PACKAGES
    has_functions = module.startswith(_FUNCTION_MODULES) and attribute not in _NOT_ARITHMETIC
    if (has_classes or has_functions) and attribute.isidentifier():
        found = getattr(importlib.import_module(module), attribute, None)
        if isinstance(found, type) and (
            dataclasses.is_dataclass(found) or issubclass(found, tuple | dict)
        ):
            return found
        if has_functions and found is not None and _name(found) == name:
            return found
    raise MissingObjectError(
        f"What was saved uses {name}, which is not rljax's to load. Pass it, or the algorithm and "
        "the environment that hold it, as using=[...]."
    )


def _instance(cls: Any, fields: dict[str, Any]) -> Any:
    if issubclass(cls, nn.Module | tuple | dict):
        return cls(**fields)
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance
