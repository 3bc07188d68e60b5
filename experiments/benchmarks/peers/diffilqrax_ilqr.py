"""Times diffilqrax on one of the tasks in control_tasks.py, with the settings given as JSON."""

import json
import runpy
import sys
import timeit
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from diffilqrax.diff_ilqr import dilqr
from diffilqrax.ilqr import ilqr_solver
from diffilqrax.typs import ModelDims, System, iLQRParams

if __name__ == "__main__":
    tasks = runpy.run_path(str(Path(__file__).with_name("control_tasks.py")))
    settings = json.loads(sys.argv[1])
    dynamics, cost, final_cost, params, x0, m = tasks["task"](settings["task"])
    model = System(
        lambda t, x, u, params: cost(x, u, t, params),
        final_cost,
        lambda t, x, u, params: dynamics(x, u, t, params),
        ModelDims(len(x0), m, settings["horizon"], 1.0),
    )
    guess = jnp.zeros((settings["horizon"], m))
    options = {"alpha_init": 2.0, "kkt_tol": settings["tol"], "max_iter": 500}

    def solve(params: Any, x0: Any) -> Any:
        return ilqr_solver(model, iLQRParams(x0, params), guess, **options)[1]

    def effort(params: Any, x0: Any) -> Any:
        return jnp.sum(dilqr(model, iLQRParams(x0, params), guess, **options)[:, len(x0) :] ** 2)

    function, x0 = tasks["workload"](settings["mode"], solve, effort, x0)
    first, *warm = timeit.repeat(
        lambda: function(params, x0).block_until_ready(), number=1, repeat=1 + settings["repeats"]
    )
    answer = function(params, x0).ravel().tolist()
    print(json.dumps({"first": first, "warm": min(warm), "answer": answer}))
