"""A finite model of a continuous environment, on a grid of its states."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.checks import as_numbers, as_size, require, unknown
from rljax.core.mdp_labels import Labels, Product
from rljax.core.random import as_key
from rljax.core.spaces import Discrete
from rljax.core.struct import struct

if TYPE_CHECKING:
    from rljax.core.mdp import MDP

_STARTS = 1024


@struct
class GridPolicy:
    """Plays a discretised MDP's policy in the continuous environment, at the nearest grid point."""

    grid: dict[str, jax.Array]
    actions: jax.Array
    names: tuple[str, ...]
    from_state: Callable[..., Any] | None

    def reset(self, key: jax.Array) -> Any:
        """No memory."""
        return ()

    def act(
        self, memory: Any, key: jax.Array, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Any]:
        """The action of the grid point that is nearest to the environment's state."""
        axes = [self.grid[name] for name in self.names]
        corners, weights = _corners(axes, _coordinates(self.names, self.from_state, env_state))
        return self.actions[corners[weights.argmax()]], memory


@dataclasses.dataclass(frozen=True)
class GridLabels(Labels):
    """The labels of a discretised environment, which can turn a solution into a policy for it."""

    action_shape: tuple[int, ...] = ()
    from_state: Callable[..., Any] | None = None

    def policy(self, actions: Any) -> GridPolicy:
        """A policy for the continuous environment, from the MDP's actions [S]."""
        actions = as_numbers("actions", actions)
        if actions.shape != (self.states.size,) or actions.dtype.kind not in "iu":
            raise ValueError(f"Pass {self.states.size} integer actions, such as solution.policy.")
        grid = dict(zip(self.states.names, map(jnp.asarray, self.states.levels), strict=True))
        chosen = np.asarray(self.actions.levels[0])[actions].reshape(-1, *self.action_shape)
        return GridPolicy(grid, jnp.asarray(chosen), self.states.names, self.from_state)


def from_env(
    cls: type["MDP"],
    env: Any,
    grid: Mapping[str, Any],
    actions: Any = None,
    *,
    samples: int = 1,
    seed: int = 0,
    to_state: Callable[..., Any] | None = None,
    from_state: Callable[..., Any] | None = None,
) -> "MDP":
    """Step an `Env` from every point of a grid, and share each result among the points round it.

    The shares are those of multilinear interpolation, so the mean next state is exact inside the
    grid. What leaves the grid is put on its edge. `mdp.labels.policy(solution.policy)` plays a
    solution in the environment.

    Args:
        grid: `{field: increasing values}`, for the fields of the environment's state, or for
            its entries in order if it is an array.
        actions: The actions to choose among. Needed if they are continuous.
        samples: The steps drawn for each pair, if the environment is random.
        to_state: Makes a state from the grid's variables, by name, if they are not its fields.
        from_state: Gives their values in a state, as a dict. It may wrap an angle.
    """
    if not hasattr(env, "gymnax_env") or not isinstance(grid, Mapping):
        raise TypeError("from_env takes an rljax.Env and a dict of grid values, by state field.")
    axes = [as_numbers(name, values).astype(float) for name, values in grid.items()]
    for name, axis in zip(grid, axes, strict=True):
        if axis.ndim != 1 or len(axis) < 2:
            raise ValueError(f"The grid of {name} must list two values or more. See np.linspace.")
        require(np.diff(axis, prepend=-np.inf) > 0, name, axis, "the grid must increase")
    space = env.action_space
    is_discrete = isinstance(space, Discrete)
    if actions is None and not is_discrete:
        raise ValueError("These actions are continuous: list some, as in actions=np.linspace(...).")
    actions = np.arange(space.n) if actions is None else as_numbers("actions", actions)
    choices = [
        x[0] if len(x) == 1 else tuple(x) for x in actions.reshape(len(actions), -1).tolist()
    ]
    states = Product.of("state", dict(zip(grid, axes, strict=True)))
    labels = GridLabels(
        states, Product.of("action", choices), False, () if is_discrete else space.shape, from_state
    )

    step_key, start_key = jax.random.split(as_key(seed))
    template = env.reset(start_key)[1]
    if to_state is None or from_state is None:
        _check_fields(_own(template), states.names, complete=to_state is None)
    to_state = to_state or functools.partial(_with_fields, _own(template))
    endless, samples = env.replace(time_limit=2**31 - 1), as_size("samples", samples)

    def located(state: Any) -> tuple[jax.Array, jax.Array]:
        return _corners(list(map(jnp.asarray, axes)), _coordinates(states.names, from_state, state))

    def outcomes(point: Any, action: jax.Array, key: jax.Array) -> Any:
        state = to_state(**{name: point[name] for name in states.names})
        state = template._replace(value=state) if _is_boxed(template) else state
        step = endless.step(state, action, key)
        corners, weights = located(step.state)
        allowed = env.action_mask(state)[action] if is_discrete else True
        return (
            corners,
            weights / samples,
            *jnp.broadcast_arrays(step.reward, step.terminated, weights)[:2],
            allowed,
        )

    @jax.jit
    def tabulate(points: Any, actions: jax.Array) -> Any:
        keys = jax.random.split(step_key, (states.size, len(actions), samples))
        each = jax.vmap(jax.vmap(jax.vmap(outcomes, (None, None, 0)), (None, 0, 0)), (0, None, 0))
        *tables, allowed = each(points, actions, keys)
        corners, weights = jax.vmap(lambda key: located(env.reset(key)[1]))(
            jax.random.split(start_key, _STARTS)
        )
        initial = jnp.zeros(states.size).at[corners].add(weights)
        return [x.reshape(*x.shape[:2], -1) for x in tables], allowed[..., 0], initial

    (successors, chances, rewards, terminated), mask, initial = jax.device_get(
        tabulate(states.columns(), actions)
    )
    return cls.from_sparse(
        successors,
        chances,
        rewards,
        discount=env.discount,
        mask=None if mask.all() else mask,
        initial=initial / initial.sum(dtype=float),
        terminated=terminated if terminated.any() else None,
        time_limit=env.time_limit,
    ).with_labels(labels)


def _fields(state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return dict(state)
    return state._asdict() if hasattr(state, "_asdict") else dict(getattr(state, "__dict__", {}))


def _is_boxed(state: Any) -> bool:
    """Whether this holds the user's own state beside the clock, as `Env.from_functions` does."""
    return getattr(state, "_fields", None) == ("value", "time")


def _own(state: Any) -> Any:
    return state.value if _is_boxed(state) else state


def _check_fields(state: Any, names: tuple[str, ...], complete: bool) -> None:
    if isinstance(state, jax.Array):
        if state.size != len(names):
            raise ValueError(f"The state has {state.size} entries, so the grid must name as many.")
        return
    fields = _fields(state)
    scalars = [name for name, value in fields.items() if np.ndim(value) == 0]
    for name in set(names) - set(scalars):
        problem = unknown("scalar field of the state", name, scalars)
        raise ValueError(f"{problem} For other variables, pass to_state= and from_state=.")
    # gymnax keeps the clock and the last action in the state, where they move nothing.
    if complete and (left := fields.keys() - {*names, "time", "last_u"}):
        raise ValueError(
            f"The grid leaves out the state's {sorted(left)}. Add them, or set them with to_state=."
        )


def _with_fields(state: Any, /, **values: Any) -> Any:
    if isinstance(state, jax.Array):
        return jnp.stack(list(values.values())).reshape(state.shape)
    if isinstance(state, Mapping):
        return {**state, **values}
    if hasattr(state, "_replace"):
        return state._replace(**values)
    return dataclasses.replace(state, **values)


def _coordinates(names: tuple[str, ...], from_state: Any, state: Any) -> list[jax.Array]:
    if from_state is None and isinstance(_own(state), jax.Array):
        return list(_own(state).ravel())
    values = (from_state or _fields)(_own(state))
    return [jnp.reshape(values[name], ()) for name in names]


def _corners(axes: list[jax.Array], point: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """The grid points round a point, and their weights in multilinear interpolation."""
    sides = np.array(list(itertools.product((0, 1), repeat=len(axes))))
    corners, weights = jnp.zeros(len(sides), jnp.int32), jnp.ones(len(sides))
    for axis, x, side in zip(axes, point, sides.T, strict=True):
        below = jnp.clip(jnp.searchsorted(axis, x) - 1, 0, len(axis) - 2)
        share = jnp.clip((x - axis[below]) / (axis[below + 1] - axis[below]), 0, 1)
        corners = corners * len(axis) + below + side
        weights *= jnp.where(side, share, 1 - share)
    return corners, weights
