"""Times Crocoddyl's solvers on its own C++ unicycle, and reports the fastest that converges."""

import json
import sys
import timeit
from typing import Any

import crocoddyl
import numpy as np


def attempt(name: str, horizon: int, limit: float | None) -> dict[str, Any]:
    model = crocoddyl.ActionModelUnicycle()
    if limit is not None:
        model.u_lb, model.u_ub = np.full(2, -limit), np.full(2, limit)
    problem = crocoddyl.ShootingProblem(np.array([-1.0, -1, 1]), [model] * horizon, model)
    solver, controls = getattr(crocoddyl, name)(problem), [np.zeros(2)] * horizon
    states = problem.rollout(controls)
    # Converted once, so that the time is the solver's alone.
    guess = crocoddyl.StdVec_VectorXs()
    guess.extend(controls)
    first, *warm = timeit.repeat(
        lambda: solver.solve(states, guess, 500, True), number=1, repeat=21
    )
    return {"first": first, "warm": min(warm), "answer": [solver.cost], "solver": name}


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    box = "" if settings["limit"] is None else "Box"
    runs = [
        attempt(f"Solver{box}{n}", settings["horizon"], settings["limit"]) for n in ("DDP", "FDDP")
    ]
    least = min(run["answer"][0] for run in runs)
    best = [run for run in runs if run["answer"][0] < least * (1 + 1e-6)]
    print(json.dumps(min(best, key=lambda run: run["warm"])))
