"""Finite horizon and average reward beside their peers, and the memory of a million states.

Needs `[benchmarks]`. MDP_PEERS_PYTHON names a Python that has pymdptoolbox, mdpsolver and mdpax.
"""

import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

import rljax
from experiments.benchmarks.exact import TOL, Tables, as_mdp, as_quantecon, dense, sparse
from experiments.benchmarks.timing import Timing, measure, once, report, run_peer
from experiments.driver import Report, run_driver
from rljax.core.backend import size_in_bytes

HORIZON = 50


def row(ours: Timing, peers: dict[str, float]) -> dict[str, Any]:
    times = {"compile_s": ours.compile, "warm_s": ours.warm}
    if not peers:
        return times
    best = min(peers, key=peers.__getitem__)
    return times | {"peer": best, "peer_warm_s": peers[best], "speedup": peers[best] / ours.warm}


def finite_horizon(tables: Tables) -> dict[str, Any]:
    from quantecon.markov import backward_induction

    mdp, problems = as_mdp(tables), as_quantecon(tables)
    ours = measure(lambda: rljax.dp.finite_horizon(mdp, HORIZON))
    peer = measure(lambda: [backward_induction(p, HORIZON)[0] for p in problems], 2)
    np.testing.assert_allclose(np.ravel(peer.result), ours.result.values.ravel(), 0, 1e-9)
    return row(ours, {"QuantEcon": peer.warm})


def average_reward(tables: Tables) -> dict[str, Any]:
    mdp = as_mdp(tables)
    ours = measure(lambda: rljax.dp.average_reward(mdp, tol=TOL))
    with tempfile.TemporaryDirectory() as folder:
        path, script = f"{folder}/tables.npz", Path(__file__).parent / "peers/average_reward.py"
        np.savez(path, **{name: x for name, x in tables._asdict().items() if x is not None})
        peers = run_peer("MDP_PEERS_PYTHON", script, path=path, span=2 * TOL) or {}
    gains, right = np.ravel(ours.result.gain[..., 0]), {}
    for name, peer in peers.items():
        error = abs(gains - peer["gains"]).max()
        print(f"{name}: {peer['seconds']:.3g} s, and a gain within {error:.1g} of ours.")
        if error <= 3 * TOL:
            right[name] = peer["seconds"]
    return row(ours, right)


def memory(states: int) -> dict[str, float]:
    """The peak resident memory of a solve, its tables and the interpreter included. Linux only."""
    mdp = jax.block_until_ready(as_mdp(sparse(states)))
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    _, seconds = once(lambda: rljax.solve(mdp, tol=TOL))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    tables = size_in_bytes((mdp.successors, mdp.probabilities, mdp.rewards))
    return {"tables_mb": tables / 1e6, "peak_mb": peak / 1e6, "ratio": peak / tables, "s": seconds}


def experiment(quick: bool) -> Report:
    batch, states = (8, 1000) if quick else (1024, 100_000)
    with jax.enable_x64():
        used = memory(10 * states)
        print(f"Solving {10 * states:,} sparse states:", {k: round(x, 2) for k, x in used.items()})
        workloads = {
            f"{batch:,} dense, S=64": dense((batch,), 64, 8, 0.95),
            f"sparse, S={states:,}": sparse(states),
        }
        summary, figure = report(
            [
                {"workload": f"{criterion.__name__}: {name}"} | criterion(tables)
                for criterion in (finite_horizon, average_reward)
                for name, tables in workloads.items()
            ]
        )
    return summary | {"memory": used}, figure


if __name__ == "__main__":
    run_driver(experiment)
