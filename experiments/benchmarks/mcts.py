"""Tree search beside mctx, on a random deterministic table with exact leaf values.

Both have a uniform prior. MCTX_PYTHON names the Python of an environment that has mctx.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import rljax
from experiments.benchmarks.timing import measure, report, run_peer
from experiments.driver import Report, run_driver

# Searches, and simulations in each.
WORKLOADS = [(1, 512), (256, 64), (256, 512), (1, 51), (1, 5120)]


def compare(searches: int, simulations: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    successors, rewards = random.integers(64, size=(64, 4)), random.random((64, 4))
    mdp = rljax.MDP.from_sparse(successors[..., None], np.ones((64, 4, 1)), rewards, 0.99)
    values, states = rljax.solve(mdp).values, np.arange(searches) % 64
    losses = np.asarray(values[:, None] - rljax.dp.q_values(mdp, values))

    @jax.jit
    def search(mdp: rljax.MDP, values: jax.Array, keys: jax.Array, states: jax.Array) -> Any:
        options: Any = {"simulations": simulations, "value": values, "prior": jnp.ones((64, 4))}
        found = jax.vmap(lambda *root: rljax.search.mcts(mdp, *root, **options))(keys, states)
        return found.action, found.depth.mean()

    keys = jax.random.split(jax.random.key(0), searches)
    ours = measure(lambda: search(mdp, values, keys, states))
    row = {
        "workload": f"{searches} × {simulations}",
        "compile_s": ours.compile,
        "simulations_per_s": searches * simulations / ours.warm,
        "depth": float(ours.result[1]),
        "regret": losses[states, ours.result[0]].mean(),
    }
    tables: Any = {"successors": successors, "rewards": rewards, "values": values, "states": states}
    settings = {"discount": 0.99, "simulations": simulations, "repeats": 5 if searches == 1 else 1}
    script = Path(__file__).parent / "peers" / "mctx_search.py"
    if peer := run_peer(
        "MCTX_PYTHON", script, **settings, **{n: x.tolist() for n, x in tables.items()}
    ):
        row |= {
            "peer": peer["policy"],
            "peer_compile_s": max(0, peer["first"] - peer["warm"]),
            "peer_simulations_per_s": searches * simulations / peer["warm"],
            "peer_depth": peer["depth"],
            "peer_regret": losses[states, peer["actions"]].mean(),
            "speedup": peer["warm"] / ours.warm,
        }
    return row


def experiment(quick: bool) -> Report:
    return report([compare(*workload) for workload in (WORKLOADS[:1] if quick else WORKLOADS)])


if __name__ == "__main__":
    run_driver(experiment)
