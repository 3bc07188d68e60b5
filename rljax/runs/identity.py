"""Digests of traced code and of data, equal from one process to the next."""

import hashlib
from typing import Any

import jax
import jax.extend.core as jex
import numpy as np

from rljax.core.backend import key_bits

# Parameters of an operation that say nothing about what it computes.
_COSMETIC = {"name", "debug_info", "in_shardings", "out_shardings", "ctx_mesh", "sharding"}


def digest(*parts: Any) -> str:
    """Of strings, and of the leaves of pytrees."""
    hasher = hashlib.blake2b(digest_size=16)
    for leaf in jax.tree.leaves(parts):
        if isinstance(leaf, str | int | float):
            hasher.update(f"{leaf!r};".encode())
        else:
            array = np.asarray(key_bits(leaf))
            hasher.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return hasher.hexdigest()


def code_digest(jaxpr: Any) -> str:
    """Of every operation and constant of a trace, whatever its parts are named."""
    known: dict[int, str] = {}

    def of_value(value: Any) -> Any:
        if isinstance(value, jex.ClosedJaxpr | jex.Jaxpr):
            if id(value) not in known:
                inner = getattr(value, "jaxpr", value)
                known[id(value)] = digest(list(getattr(value, "consts", ())), of_code(inner))
            return known[id(value)]
        if isinstance(value, tuple | list):
            return [of_value(item) for item in value]
        if isinstance(value, np.ndarray):
            return value
        text = repr(value)
        # A Python function here is a rule for a transform that has already been traced.
        return type(value).__name__ if " at 0x" in text else text

    def of_code(code: Any) -> list[Any]:
        numbers: dict[Any, int] = {}

        def define(variables: Any) -> str:
            for variable in variables:
                numbers[variable] = len(numbers)
            return " ".join(f"{v.aval.dtype}{v.aval.shape}" for v in variables)

        def use(atoms: Any) -> list[Any]:
            return [np.asarray(x.val) if isinstance(x, jex.Literal) else numbers[x] for x in atoms]

        parts: list[Any] = [define([*code.constvars, *code.invars])]
        for equation in code.eqns:
            params = {k: of_value(v) for k, v in equation.params.items() if k not in _COSMETIC}
            parts += [
                equation.primitive.name,
                use(equation.invars),
                params,
                define(equation.outvars),
            ]
        return [*parts, use(code.outvars)]

    return of_value(jaxpr)
