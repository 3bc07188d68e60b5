"""What `Env` has to know about gymnax's objects, and about where they go wrong."""

import copy
import dataclasses
import inspect
import weakref
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.backend import is_key, key_bits
from rljax.core.checks import as_numbers, as_size, is_concrete, require

_instances: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


def canonical(gymnax_env: Any) -> Any:
    """One shared instance among equal environments, so that they share compiled code."""
    if isinstance(gymnax_env, type) or not hasattr(gymnax_env, "step_env"):
        raise TypeError(
            f"Env takes an instance of a gymnax environment, not {gymnax_env!r:.80}. "
            "Use rljax.make for a name, and Env.from_functions for plain functions."
        )
    if getattr(gymnax_env, "name", "") in _SINGLE_PRECISION and has_standard_step(gymnax_env):
        gymnax_env = copy.copy(gymnax_env)
        with jax.enable_x64(False), jax.ensure_compile_time_eval():
            arrays = {n: x for n, x in vars(gymnax_env).items() if isinstance(x, jax.Array)}
            vars(gymnax_env).update(jax.tree.map(_narrow, arrays))
    key = _by_value(gymnax_env)
    known = _instances.get(key)
    if known is None or _by_value(known) != key:
        _instances[key] = known = gymnax_env
    return known


def _by_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | jax.Array) and is_concrete(value):
        data = key_bits(value)
        return value.shape, str(value.dtype), np.asarray(data).tobytes()
    if isinstance(value, dict):
        return type(value), tuple((name, _by_value(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(_by_value, value))
    if isinstance(value, int | float | str | None):
        return type(value), value
    if hasattr(value, "step_env") or dataclasses.is_dataclass(value):
        return type(value), _by_value(getattr(value, "__dict__", id(value)))
    return id(value)


def has_standard_step(gymnax_env: Any) -> bool:
    """Whether `step` is gymnax's own, so that calling `step_env` skips no wrapper or override."""
    from gymnax.environments.environment import Environment

    return all(
        inspect.getattr_static(gymnax_env, name, None) is vars(Environment)[name]
        for name in ("step", "reset")
    )


GRADIENTS_MEND = (
    "Make a differentiable environment with Env.from_functions, or set "
    "_supports_transition_gradients = True on a gymnax class whose dynamics are smooth."
)


def with_gradients(gymnax_env: Any) -> Any:
    """gymnax's `with_transition_gradients`, which keeps the wrappers around the environment."""
    if "_env" not in vars(gymnax_env):
        return gymnax_env.with_transition_gradients()
    wrapper = object.__new__(type(gymnax_env))
    vars(wrapper).update(vars(gymnax_env), _env=with_gradients(gymnax_env._env))
    return wrapper


def has_masks(gymnax_env: Any) -> bool:
    """Whether the environment restricts its actions."""
    return getattr(gymnax_env, "action_mask", None) is not None


def unwrapped_state(gymnax_env: Any, state: Any) -> Any:
    """The state of the layer that defines `action_mask`: wrappers forward the call unchanged."""
    while inspect.getattr_static(gymnax_env, "action_mask", None) is None:
        gymnax_env = gymnax_env._env
        if hasattr(state, "env_state"):
            state = state.env_state
    return state


def call(gymnax_env: Any, method: str, *arguments: Any) -> Any:
    """Call a method, in single precision if the environment's own code mixes the two."""
    function = getattr(gymnax_env, method)
    if (
        not jax.config.read("jax_enable_x64")
        or getattr(gymnax_env, "name", "") not in _SINGLE_PRECISION
    ):
        return function(*arguments)
    with jax.enable_x64(False):
        return function(*jax.tree.map(_narrow, arguments))


_SINGLE_PRECISION = {
    "DiscountingChain-bsuite",
    "Freeway-MinAtar",
    "GaussianBandit-misc",
    "MetaMaze-misc",
}


def observation_space(gymnax_env: Any, params: Any) -> Any:
    """The bandits pick a bound from a real and the time limit, which must then be real too."""
    if getattr(gymnax_env, "name", "") in ("BernoulliBandit-misc", "GaussianBandit-misc"):
        params = params.replace(max_steps_in_episode=params.max_steps_in_episode * 1.0)
    return gymnax_env.observation_space(params)


def _narrow(value: Any) -> Any:
    value = jnp.asarray(value)
    return value if is_key(value) else value.astype(jax.dtypes.canonicalize_dtype(value.dtype))


def cast_like(tree: Any, example: Any) -> Any:
    """`tree` with the dtypes of `example`."""
    return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), tree, example)


def as_dict(params: Any) -> dict[str, Any]:
    """The parameters by name."""
    if isinstance(params, Mapping):
        return dict(params)
    return {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}


def cast_params(gymnax_env: Any, params: Any) -> Any:
    """Check parameters, and give each the type of its default, so that 1 and 1.0 share a trace."""
    defaults = as_dict(gymnax_env.default_params)
    declared = getattr(params, "__dataclass_fields__", {})
    cast = {}
    for name, value in as_dict(params).items():
        default = defaults.get(name)
        if not isinstance(default, int | float | np.ndarray | jax.Array) or value is None:
            continue
        value = as_numbers(name, value)
        if not is_concrete(value):
            continue
        require(~np.isnan(value), name, value, "must be a number")
        is_real = name in declared and declared[name].type in (float, "float")
        if value.ndim:
            cast[name] = value.astype(float) if jnp.result_type(default).kind == "f" else value
        elif name == "max_steps_in_episode":
            cast[name] = as_size("time_limit", value)
        elif is_real or jnp.result_type(default).kind == "f":
            cast[name] = float(value)
        else:
            cast[name] = bool(value) if isinstance(default, bool) else int(value)
            require(cast[name] == value, name, value, f"must be like its default, {default}")
    params = params.replace(**cast)
    if hasattr(gymnax_env, "check_params"):
        gymnax_env.check_params(params)
    return params


def replace_params(params: Any, changes: dict[str, Any]) -> Any:
    """Change parameters, along with those that gymnax stores apart but physics derives."""
    new = params.replace(**changes)
    is_cartpole = {"total_mass", "polemass_length"} <= as_dict(params).keys()
    if is_cartpole and changes.keys() & {"masscart", "masspole", "length"}:
        cart, pole, length = (as_numbers(n, getattr(new, n)) for n in _CARTPOLE_INPUTS)
        derived = {"total_mass": cart + pole, "polemass_length": pole * length}
        return params.replace(**derived | changes)
    return new


_CARTPOLE_INPUTS = ("masscart", "masspole", "length")


def changed_params(gymnax_env: Any, params: Any) -> dict[str, Any]:
    """The parameters that are not at their defaults."""
    defaults = as_dict(gymnax_env.default_params)
    return {
        name: value
        for name, value in as_dict(params).items()
        if not (is_concrete(value) and np.array_equal(value, defaults[name]))
    }


def option_names(factory: Any) -> list[str]:
    """The keywords that an environment's constructor takes."""
    parameters = inspect.signature(factory).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def freeze_options(options: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Constructor keywords in a hashable form."""

    def freeze(value: Any) -> Any:
        if isinstance(value, np.ndarray | jax.Array):
            value = value.tolist()
        return tuple(map(freeze, value)) if isinstance(value, list | tuple) else value

    return tuple((name, freeze(options[name])) for name in sorted(options))


def is_plain_class(name: str) -> bool:
    """Whether a registered name stands for a class, called with no keywords."""
    from gymnax import registration

    return isinstance(registration._registry[name], type)
