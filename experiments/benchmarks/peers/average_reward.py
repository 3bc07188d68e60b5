"""Times pymdptoolbox, mdpsolver and mdpax on the average reward of the tables in a file."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

# Builds a solver for one MDP, and returns the call that solves it and gives its relative values.
Peer = Callable[[Any, np.ndarray, np.ndarray, float], Callable[[], Any]]


def toolbox(successors: Any, chances: np.ndarray, rewards: np.ndarray, span: float) -> Any:
    import mdptoolbox

    mdptoolbox.util.check = lambda *tables: None  # It would make a sparse matrix dense.
    matrices: Any = np.ascontiguousarray(chances.swapaxes(0, 1))
    if successors is not None:
        size, starts = len(rewards), np.arange(len(rewards) + 1) * chances.shape[-1]
        matrices = [
            scipy.sparse.csr_matrix((p.ravel(), s.ravel(), starts), (size, size))
            for p, s in zip(matrices, successors.swapaxes(0, 1), strict=True)
        ]
    solver = mdptoolbox.mdp.RelativeValueIteration(matrices, rewards, span, 10**5)
    return lambda: solver.run() or solver.V


def compiled(algorithm: str, sweeps: int) -> Peer:
    def build(successors: Any, chances: np.ndarray, rewards: np.ndarray, span: float) -> Any:
        import mdpsolver

        model, tables = mdpsolver.model(), {"tranMatWithZeros": chances.tolist()}
        if successors is not None:
            tables = {
                "tranMatProbs": tables["tranMatWithZeros"],
                "tranMatColumns": successors.tolist(),
            }
        model.mdp(rewards=rewards.tolist(), **tables)
        options = {"criterion": "average", "parIterLim": sweeps, "parallel": successors is not None}
        return lambda: model.solve(algorithm, span, **options) or model.getValueVector()

    return build


def mdpax(successors: Any, chances: np.ndarray, rewards: np.ndarray, span: float) -> Any:
    import jax
    from mdpax.core.problem import Problem
    from mdpax.solvers.relative_value_iteration import RelativeValueIteration

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    to, p, r = map(jax.numpy.asarray, (successors, chances, rewards))
    methods = {
        "name": "tables",
        "_construct_state_space": lambda _: jax.numpy.arange(p.shape[0]),
        "_construct_action_space": lambda _: jax.numpy.arange(p.shape[1]),
        "_construct_random_event_space": lambda _: jax.numpy.arange(p.shape[2]),
        "state_to_index": lambda _, s: s[0],
        "random_event_probability": lambda _, s, a, k: p[s[0], a[0], k[0]],
        "transition": lambda _, s, a, k: (to[s[0], a[0], k], r[s[0], a[0]]),
    }
    solver = RelativeValueIteration(type("Tables", (Problem,), methods)(), epsilon=span, verbose=0)
    solver.solve(1)  # Compiles.
    solver.values, solver.gain = solver.values * 0, solver.gain * 0
    return lambda: np.asarray(solver.solve().values)


def main(path: str, span: float) -> None:
    data = dict(np.load(path))
    successors, chances, rewards = data.get("successors"), data["probabilities"], data["rewards"]
    members = list(np.ndindex(rewards.shape[:-2]))
    peers = {
        "pymdptoolbox": toolbox,
        "mdpsolver, modified PI": compiled("mpi", 5),
        "mdpsolver, value iteration": compiled("vi", 5),
    }
    if successors is not None:  # mdpax would compile anew for each member of a batch.
        peers["mdpax"] = mdpax
    results = {}
    for name, build in peers.items():
        seconds, gains = 0.0, []
        for i in members:
            solve = build(successors, chances[i], rewards[i], span)
            began = time.perf_counter()
            bias = solve()
            seconds += time.perf_counter() - began
            bias = np.asarray(bias)
            ahead = (chances[i][0] * (bias if successors is None else bias[successors[0]])).sum(-1)
            gains.append(float((rewards[i][0] + ahead).max() - bias[0]))
        results[name] = {"seconds": seconds, "gains": gains}
    print(json.dumps(results))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
