"""iLQR beside diffilqrax and Crocoddyl, in float64, from a first guess of zero.

DIFFILQRAX_PYTHON and CROCODDYL_PYTHON name the Pythons of environments that have those packages.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmarks.peers import control_tasks
from experiments.benchmarks.timing import measure, report, run_peer
from experiments.driver import Report, run_driver
from rljax.control import Problem, ilqr

PEERS = Path(__file__).parent / "peers"
# The task, its horizon, what is computed, and the limit on the controls.
WORKLOADS = [
    ("pendulum", 100, "one", None),
    ("pendulum", 100, "256 starts", None),
    ("pendulum", 100, "gradient", None),
    ("unicycle", 100, "one", None),
    ("unicycle", 100, "one", 2.0),
    ("unicycle", 10, "one", None),
    ("unicycle", 1000, "one", None),
    ("network 12", 100, "one", None),
    ("network 12", 1000, "one", None),
    ("network 64", 100, "one", None),
    ("network 64", 1000, "one", None),
]


def compare(task: str, horizon: int, mode: str, limit: float | None) -> dict[str, Any]:
    dynamics, cost, final_cost, params, x0, m = control_tasks.task(task)
    bounds = None if limit is None else (-limit, limit)

    def plan(params: Any, x0: Any) -> Any:
        return ilqr(
            Problem(dynamics, cost, final_cost, params, bounds), x0, jnp.zeros((horizon, m))
        )

    function, starts = control_tasks.workload(
        mode, lambda *args: plan(*args).cost, lambda *args: jnp.sum(plan(*args).controls ** 2), x0
    )
    repeats = 2 if mode == "256 starts" or len(x0) * horizon > 10_000 else 10
    ours = measure(lambda: function(params, starts), repeats)
    name = f"{task}, T={horizon}, {mode}" + ("" if limit is None else ", bounded")
    row = {"workload": name, "compile_s": ours.compile, "warm_ms": 1e3 * ours.warm}
    if task == "unicycle":
        peer = run_peer(
            "CROCODDYL_PYTHON", PEERS / "crocoddyl_ilqr.py", horizon=horizon, limit=limit
        )
    else:
        # Our default tolerance, which is relative to the cost, as the peer's absolute one.
        least = float(plan(params, x0).cost if mode == "gradient" else ours.result.mean())
        settings = {"task": task, "horizon": horizon, "mode": mode, "tol": 3.7e-11 * least}
        peer = run_peer(
            "DIFFILQRAX_PYTHON", PEERS / "diffilqrax_ilqr.py", repeats=repeats, **settings
        )
    if peer is None:
        return row
    return row | {
        "peer_compile_s": max(0, peer["first"] - peer["warm"]),
        "peer_ms": 1e3 * peer["warm"],
        "same_answer": np.isclose(np.ravel(ours.result), peer["answer"], rtol=1e-5).mean(),
        "speedup": peer["warm"] / ours.warm,
    }


def experiment(quick: bool) -> Report:
    with jax.enable_x64():
        return report([compare(*workload) for workload in (WORKLOADS[:1] if quick else WORKLOADS)])


if __name__ == "__main__":
    run_driver(experiment)
