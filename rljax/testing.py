"""Checks of your own work: the contract test of an algorithm, and the answer to an exercise."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.algorithm import as_algorithm
from rljax.core.backend import is_key, key_bits
from rljax.core.environment import Environment
from rljax.core.rollout import rollout, start_episodes


def check_algorithm(algo: Any, env: Environment, *, iterations: int = 2, tol: float = 1e-3) -> None:
    """Raise AssertionError unless `algo` keeps the algorithm contract on `env`.

    It must jit; keep its state's types; give a dict of metrics; not trace again for new values of
    its numbers; continue bit for bit from a state that went through NumPy; agree under `vmap` with
    a lone run, to `tol`; and give a policy that can be rolled out. Pass small sizes: rounding grows
    with the length of a run.
    """
    algo = as_algorithm(algo)
    traces: list[None] = []

    @jax.jit
    def step(algo: Any, state: Any, env: Environment) -> Any:
        traces.append(None)
        return algo.step(state, env)

    def run(state: Any, step: Any = step) -> Any:
        for _ in range(iterations):
            state, _ = step(algo, state, env)
        return state

    keys = jax.random.split(jax.random.key(0))
    init = jax.jit(lambda algo, key, env: algo.init(key, env))
    start = init(algo, keys[0], env)
    after, metrics = step(algo, start, env)
    _require(isinstance(metrics, dict), "step must return its metrics as a dict")
    before_types, after_types = _types(start), _types(after)
    changed = sorted(before_types.items() ^ after_types.items())
    _require(not changed, f"step changed the state's types: {changed}")

    lone = run(start)
    halved = jax.tree.map(lambda x: x / 2 if isinstance(x, float) else x, algo)
    step(halved, start, env)
    _require(len(traces) == 1, "a new state or a new value of a hyperparameter traced step again")
    for field in dataclasses.fields(algo) if dataclasses.is_dataclass(algo) else ():
        value = getattr(algo, field.name)
        is_leaf = any(value is leaf for leaf in jax.tree.leaves(algo))
        _require(is_leaf or not isinstance(value, float), f"{field.name} is real, yet static")

    restored = jax.tree.map(_from_host, lone, _to_host(lone))
    _require_close(run(restored), run(lone), 0, "a restored run differs from the original")
    # A trace made afresh sees whatever the algorithm keeps outside its state.
    afresh = jax.jit(lambda algo, state, env: algo.step(state, env))
    _require_close(run(start, afresh), lone, 0, "step depends on something outside its state")

    starts = jax.tree.map(lambda *xs: jnp.stack(xs), start, init(algo, keys[1], env))
    batched = run(starts, jax.jit(jax.vmap(afresh, in_axes=(None, 0, None))))
    first = jax.tree.map(lambda x: x[0], batched)
    _require_close(first, lone, tol, "a vmapped run differs from a lone one")

    @jax.jit
    def rewards(algo: Any, state: Any, env: Environment) -> jax.Array:
        policy = algo.policy(state, env)
        episodes = start_episodes(env, keys[0], 2, policy)
        return rollout(env, policy, episodes, keys[1], 3, greedy=True)[1].reward

    _require(np.isfinite(rewards(algo, lone, env)).all(), "the policy's rewards are not finite")


def check_answer(answer: Any, expected: Any, tol: float = 1e-3) -> None:
    """Say whether an exercise's answer is right, to within `tol`. `...` is no answer yet.

    >>> check_answer([1, 2.0001], [1, 2])
    Right.
    """
    if answer is ... or answer is None:
        print("No answer yet.")
    elif np.shape(answer) != np.shape(expected):
        print(f"Not yet: the answer has shape {np.shape(answer)}, not {np.shape(expected)}.")
    else:
        error = np.abs(np.asarray(answer, float) - np.asarray(expected, float)).max()
        print("Right." if error <= tol else f"Not yet: the answer is off by {error:.3g}.")


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(f"The algorithm contract is broken: {fault}.")


def _by_path(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _types(state: Any) -> dict[str, str]:
    return {
        path: f"{'weak ' * jax.typeof(leaf).weak_type}{leaf.dtype}{list(leaf.shape)}"
        for path, leaf in _by_path(state).items()
    }


def _to_host(state: Any) -> Any:
    return jax.tree.map(lambda x: np.array(key_bits(x)), state)


def _from_host(like: jax.Array, data: np.ndarray) -> jax.Array:
    if is_key(like):
        return jax.random.wrap_key_data(jnp.asarray(data), impl=jax.random.key_impl(like))
    return jnp.asarray(data)


def _require_close(state: Any, expected: Any, tol: float, fault: str) -> None:
    found = _by_path(_to_host(state))
    for path, leaf in _by_path(_to_host(expected)).items():
        slack = tol if leaf.dtype.kind == "f" else 0
        _require(np.allclose(found[path], leaf, slack, slack, equal_nan=True), f"{fault} at {path}")
