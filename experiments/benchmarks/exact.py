"""`rljax.solve` beside QuantEcon's best method, in float64 to 1e-6. Needs `[benchmarks]`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

import rljax
from experiments.benchmarks.timing import measure, once, report
from experiments.driver import Report, run_driver

TOL = 1e-6


class Tables(NamedTuple):
    """A problem that both libraries are given. Dense if it has no successors."""

    successors: np.ndarray | None
    probabilities: np.ndarray
    rewards: np.ndarray
    discount: float


def dense(batch: tuple[int, ...], states: int, actions: int, discount: float) -> Tables:
    rng = np.random.default_rng(0)
    weights = rng.random((*batch, states, actions, states))
    weights /= weights.sum(-1, keepdims=True)
    return Tables(None, weights, rng.random((*batch, states, actions)), discount)


def sparse(states: int) -> Tables:
    rng = np.random.default_rng(0)
    successors = rng.integers(states, size=(states, 8, 5))
    return Tables(successors, rng.dirichlet(np.ones(5), (states, 8)), rng.random((states, 8)), 0.99)


def grid(side: int) -> Tables:
    """Slip 0.1 to each side, and -1 a step until the far corner, which absorbs."""
    moves = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
    outcomes = moves[(np.arange(4)[:, None] + np.array([0, 1, -1])) % 4]
    cells = np.argwhere(np.ones((side, side)))
    successors = np.clip(cells[:, None, None] + outcomes, 0, side - 1) @ [side, 1]
    rewards = np.full((side**2, 4), -1.0)
    successors[-1], rewards[-1] = side**2 - 1, 0
    return Tables(successors, np.tile([0.8, 0.1, 0.1], (side**2, 4, 1)), rewards, 0.99)


def workloads(quick: bool) -> dict[str, Callable[[], Tables]]:
    """Each at its standard size, and at about a tenth and ten times the data."""
    sizes = [(8, 30, 100, 8)]
    if not quick:
        sizes = [(1024, 1000, 100_000, 200), (102, 316, 10_000, 63), (10_240, 3162, 10**6, 632)]
    return {
        name: recipe
        for batch, states, sparse_states, side in sizes
        for name, recipe in {
            f"{batch:,} dense, S=64": functools.partial(dense, (batch,), 64, 8, 0.95),
            f"dense, S={states:,}": functools.partial(dense, (), states, 10, 0.99),
            f"sparse, S={sparse_states:,}": functools.partial(sparse, sparse_states),
            f"grid, {side}×{side}": functools.partial(grid, side),
        }.items()
    }


def as_mdp(tables: Tables) -> rljax.MDP:
    if tables.successors is None:
        return rljax.MDP.from_dense(*tables[1:])
    return rljax.MDP.from_sparse(*tables)


def as_quantecon(tables: Tables) -> list[Any]:
    from quantecon.markov import DiscreteDP

    successors, probabilities, rewards, discount = tables
    states, actions = rewards.shape[-2:]
    if successors is None:
        members = np.ndindex(rewards.shape[:-2])
        return [DiscreteDP(rewards[i], probabilities[i], discount) for i in members]
    rows = np.repeat(np.arange(states * actions), successors.shape[-1])
    entries = (probabilities.ravel(), (rows, successors.ravel()))
    matrix = scipy.sparse.csr_matrix(entries, shape=(states * actions, states))
    pairs = np.divmod(np.arange(states * actions), actions)
    return [DiscreteDP(rewards.ravel(), matrix, discount, *pairs)]


def compare(tables: Tables) -> dict[str, Any]:
    mdp, set_up = once(lambda: as_mdp(tables))
    ours = measure(lambda: rljax.solve(mdp, tol=TOL))
    problems, peer_set_up = once(lambda: as_quantecon(tables))

    def peer(**options: Any) -> list[np.ndarray]:
        # QuantEcon's values are within epsilon / 2.
        return [p.solve(epsilon=2 * TOL, max_iter=10**6, **options).v for p in problems]

    methods: dict[str, Any] = {
        f"modified PI, k={k}": {"method": "mpi", "k": k} for k in (5, 20, 50)
    }
    if tables.successors is None:
        methods["policy iteration"] = {"method": "pi"}
    repeats = 5 if ours.warm < 0.3 else 1
    timings = {name: measure(functools.partial(peer, **m), repeats) for name, m in methods.items()}
    best = min(timings, key=lambda name: timings[name].warm)
    np.testing.assert_allclose(
        np.ravel(timings[best].result), ours.result.values.ravel(), 0, 2 * TOL
    )
    return {
        "set_up_s": set_up,
        "compile_s": ours.compile,
        "warm_s": ours.warm,
        "peer": best,
        "peer_set_up_s": peer_set_up,
        "peer_warm_s": timings[best].warm,
        "speedup": timings[best].warm / ours.warm,
    }


def experiment(quick: bool) -> Report:
    with jax.enable_x64():
        return report([{"workload": n} | compare(make()) for n, make in workloads(quick).items()])


if __name__ == "__main__":
    run_driver(experiment)
