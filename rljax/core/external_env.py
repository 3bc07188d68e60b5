"""Simulators outside JAX, as gymnax environments that call back to the host.

The state is the episode's seed and its actions so far. The host keeps live simulators by that
state, and rebuilds a missing one by replay. So a step is a pure function of its arguments, and runs
can be batched, checkpointed and moved between processes.
"""

import os
import threading
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment

from rljax.core.checks import as_size
from rljax.core.function_env import Params, as_parameter, to_gymnax
from rljax.core.spaces import Box, Discrete, as_space, is_space


class ExternalState(NamedTuple):
    """Enough to bring a simulator back to this point of its episode."""

    seed: jax.Array
    time: jax.Array
    actions: jax.Array


class ExternalEnvironment(environment.Environment):
    """Behind `Env.from_gymnasium` and `Env.from_simulator`."""

    is_external = True

    def __init__(
        self,
        factory: Callable[..., Any],
        params: Mapping[str, Any],
        action_space: Any,
        observation_space: Any,
        time_limit: int | None,
    ) -> None:
        self._factory, self._given = factory, dict(params)
        example = factory(**params)
        if not (hasattr(example, "reset") and hasattr(example, "step")):
            raise TypeError(
                f"The simulator {example!r:.80} must have reset(seed=) and step(action)."
            )
        spec = getattr(example, "spec", None)
        self._name = getattr(spec, "id", type(example).__name__)
        if time_limit is None:
            time_limit = getattr(spec, "max_episode_steps", None) or 1000
        self.longest_episode = as_size("time_limit", time_limit)
        if action_space is None and not hasattr(example, "action_space"):
            raise TypeError("Give action_space=: a number of actions, or an rljax.Box.")
        self._actions = as_space(example.action_space if action_space is None else action_space)
        if not is_space(self._actions):
            raise TypeError("The actions must be one Discrete or one Box.")
        self._action_dtype = getattr(getattr(example, "action_space", None), "dtype", float)
        if observation_space is None:
            observation_space = getattr(example, "observation_space", None)
        if observation_space is None:
            first = _observation_of(example.reset(seed=0))
            observation_space = jax.tree.map(lambda x: Box(-np.inf, np.inf, np.shape(x)), first)
        self._observations = as_space(observation_space)
        # Traced as a constant, so that a stored sweep notices another simulator or an edited one.
        methods = vars(type(getattr(example, "unwrapped", example))).values()
        code = [
            (m.__code__.co_code, _numbers(m.__code__)) for m in methods if hasattr(m, "__code__")
        ]
        self._checksum = zlib.crc32(
            repr((self._name, getattr(spec, "kwargs", None), code)).encode()
        )
        self._pool = _Pool()

    @property
    def name(self) -> str:
        return self._name

    @property
    def default_params(self) -> Any:
        values = {name: as_parameter(name, value) for name, value in self._given.items()}
        return Params({"max_steps_in_episode": self.longest_episode} | values)

    def action_space(self, params: Any = None) -> Any:
        return to_gymnax(self._actions)

    def observation_space(self, params: Any = None) -> Any:
        return to_gymnax(self._observations)

    def reset(self, key: jax.Array, params: Any = None) -> tuple[Any, Any]:
        size = 1 if isinstance(self._actions, Discrete) else self._actions.low.size
        state = ExternalState(_seed(key), jnp.int32(0), jnp.zeros((self.longest_episode, size)))
        return self._call(state, state.seed, params)[0], state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        actions = state.actions.at[state.time].set(jnp.ravel(action).astype(float))
        state, next_seed = ExternalState(state.seed, state.time + 1, actions), _seed(key)
        observation, final, (reward, terminated, truncated) = self._call(state, next_seed, params)
        done = (terminated > 0) | (truncated > 0)
        state = ExternalState(
            jnp.where(done, next_seed, state.seed), jnp.where(done, 0, state.time), actions
        )
        return (
            observation,
            state,
            reward,
            terminated > 0,
            truncated > 0,
            {"final_observation": final},
        )

    def _call(self, state: ExternalState, next_seed: jax.Array, params: Any) -> tuple[Any, ...]:
        """The observation to go on from, the one reached, and the reward and the two flags."""
        params = self.default_params if params is None else params
        spaces, structure = jax.tree.flatten(self._observations, is_leaf=is_space)
        sizes = [1 if isinstance(space, Discrete) else space.low.size for space in spaces]
        limit = jnp.minimum(params.max_steps_in_episode, self.longest_episode)
        whole = jnp.stack(
            [x.astype(jnp.uint32) for x in (state.seed, state.time, next_seed, limit)]
        )
        whole = jnp.append(whole, jnp.uint32(self._checksum))
        numbers = [jnp.ravel(jnp.asarray(params[name], float)) for name in self._given]
        reals, dtype = jnp.concatenate([*numbers, state.actions.ravel()]), state.actions.dtype

        # Reals travel as bits: the callback's thread may not share this one's precision.
        def on_host(whole: Any, bits: Any) -> np.ndarray:
            whole, reals = np.asarray(whole), np.ascontiguousarray(bits).view(dtype)
            self._pool.expect(whole[..., 0].size)
            rows = [
                self._move(whole[i], reals[i], sum(sizes)) for i in np.ndindex(whole.shape[:-1])
            ]
            return np.array(rows, dtype).view(np.uint32).reshape(*whole.shape[:-1], -1)

        words = (2 * sum(sizes) + 3) * dtype.itemsize // 4
        bits = jax.pure_callback(
            on_host,
            jax.ShapeDtypeStruct((words,), jnp.uint32),
            whole,
            reals.view(jnp.uint32),
            vmap_method="broadcast_all",
        )
        *observations, rest = jnp.split(bits.view(dtype), [sum(sizes), 2 * sum(sizes)])

        def unpack(flat: jax.Array) -> Any:
            leaves = [
                x[0].astype(jnp.int32) if isinstance(space, Discrete) else x.reshape(space.shape)
                for x, space in zip(jnp.split(flat, np.cumsum(sizes)[:-1]), spaces, strict=True)
            ]
            return jax.tree.unflatten(structure, leaves)

        return *map(unpack, observations), rest

    def _move(self, whole: np.ndarray, reals: np.ndarray, size: int) -> np.ndarray:
        """On the host: take an episode's latest action, or reset it if it has none."""
        seed, time, next_seed, limit, _ = whole.tolist()
        count = sum(np.size(value) for value in self._given.values())
        numbers, actions = reals[:count], reals[count:].reshape(self.longest_episode, -1)[:time]
        kind = numbers.tobytes()

        def flat(observation: Any) -> np.ndarray:
            joined = np.concatenate([np.ravel(x) for x in jax.tree.leaves(_plain(observation))])
            if joined.size != size:
                raise ValueError(
                    f"{self._name} gave {joined.size} numbers, and its space has {size}."
                )
            return joined

        simulator = self._pool.take((kind, seed, actions[:-1].tobytes())) if time else None
        if simulator is None:
            simulator = self._pool.take_spare(kind) or self._build(numbers)
            observation = _observation_of(simulator.reset(seed=seed))
            for action in actions[:-1]:
                # Only a simulator with randomness of its own can end sooner than it did before.
                if any(self._act(simulator, action)[2:]):
                    simulator.reset(seed=seed)
        reward, terminated, truncated = 0.0, False, False
        if time:
            observation, reward, terminated, truncated = self._act(simulator, actions[-1])
            truncated = truncated or time >= limit
        final = following = flat(observation)
        if terminated or truncated:
            seed, actions = next_seed, actions[:0]
            following = flat(_observation_of(simulator.reset(seed=seed)))
        self._pool.put((kind, seed, actions.tobytes()), simulator)
        return np.concatenate([following, final, [reward, terminated, truncated]])

    def _build(self, numbers: np.ndarray) -> Any:
        values, start = {}, 0
        for name, like in self._given.items():
            value = numbers[start : start + np.size(like)].reshape(np.shape(like)).astype(float)
            start += value.size
            is_whole = isinstance(like, int) and float(value).is_integer()
            values[name] = value if value.ndim else type(like)(value) if is_whole else float(value)
        return self._factory(**values)

    def _act(self, simulator: Any, action: np.ndarray) -> tuple[Any, float, bool, bool]:
        if isinstance(self._actions, Discrete):
            outcome = simulator.step(int(action[0]))
        else:
            outcome = simulator.step(action.reshape(self._actions.shape).astype(self._action_dtype))
        if not isinstance(outcome, tuple) or len(outcome) not in (3, 5):
            raise TypeError(
                "step must return (observation, reward, terminated), or Gymnasium's five."
            )
        reward = np.asarray(outcome[1], float).item()
        return outcome[0], reward, bool(outcome[2]), len(outcome) == 5 and bool(outcome[3])


def _seed(key: jax.Array) -> jax.Array:
    return jax.random.bits(key, dtype=jnp.uint32) >> 1


def _numbers(code: Any) -> list[Any]:
    return [constant for constant in code.co_consts if isinstance(constant, int | float)]


def _plain(observation: Any) -> Any:
    """Keys in sorted order, as JAX has them, and lists as arrays."""
    if isinstance(observation, Mapping):
        return {name: _plain(part) for name, part in observation.items()}
    return np.asarray(observation) if isinstance(observation, list) else observation


def _observation_of(start: Any) -> Any:
    """From either `observation` or Gymnasium's `(observation, info)`."""
    has_info = isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)
    return _plain(start[0] if has_info else start)


class _Pool:
    """Live simulators by where they stand. Past a limit, the longest unused are put to new work."""

    def __init__(self) -> None:
        self._by_place: dict[Any, list[Any]] = {}
        self._count, self._limit, self._lock = 0, 0, threading.Lock()

    def __reduce__(self) -> Any:
        return _Pool, ()

    def expect(self, batch: int) -> None:
        """Make room for every run that can be under way at once."""
        self._limit = max(self._limit, 2 * batch * min(os.cpu_count() or 1, 16) + 16)

    def put(self, place: Any, simulator: Any) -> None:
        with self._lock:
            self._by_place.setdefault(place, []).append(simulator)
            self._count += 1

    def take(self, place: Any) -> Any:
        with self._lock:
            return self._pop(place) if place in self._by_place else None

    def take_spare(self, kind: bytes) -> Any:
        """The longest unused, if the pool is full and it was built with these parameters."""
        with self._lock:
            if self._count < self._limit:
                return None
            place = next(iter(self._by_place))
            simulator = self._pop(place)
        if place[0] != kind and hasattr(simulator, "close"):
            simulator.close()
        return simulator if place[0] == kind else None

    def _pop(self, place: Any) -> Any:
        self._count -= 1
        waiting = self._by_place[place]
        if len(waiting) == 1:
            del self._by_place[place]
        return waiting.pop()
