"""Gradient shooting against iLQR, on catching an inverted pendulum as the horizon grows.

An early control's effect grows exponentially, and so does the condition number of the cost as a
function of the controls. Gradient descent pays for it. iLQR's feedback takes it away.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from experiments.driver import Report, main
from rljax.control import Problem, ilqr, shooting

START = [0.3, 0.0]


def dynamics(x: jax.Array, u: jax.Array, t: Any, params: Any) -> jax.Array:
    speed = x[1] + 0.05 * (9.81 * jnp.sin(x[0]) + u[0])
    return jnp.stack([x[0] + 0.05 * speed, speed])


PROBLEM = Problem(
    dynamics,
    lambda x, u, t, params: x[0] ** 2 + 0.1 * x[1] ** 2 + 0.01 * u[0] ** 2,
    lambda x, params: jnp.sum(x**2),
)


def compare(horizon: int) -> dict[str, Any]:
    guess = np.zeros((horizon, 1))
    plans = {f.__name__: f(PROBLEM, START, guess, tol=1e-6, throw=False) for f in (ilqr, shooting)}
    hessian = jax.jit(jax.hessian(lambda u: PROBLEM.rollout(START, u[:, None])[1]))
    row = {"horizon": horizon, "condition": np.linalg.cond(hessian(plans["ilqr"].controls[:, 0]))}
    for name, plan in plans.items():
        fields = ("iterations", "converged", "cost")
        row |= {f"{name}_{field}": getattr(plan, field).item() for field in fields}
    return row


def experiment(quick: bool) -> Report:
    with jax.enable_x64():
        rows = [
            compare(horizon) for horizon in ([10] if quick else [5, 10, 20, 30, 40, 50, 60, 80])
        ]
    table = pd.DataFrame(rows).set_index("horizon")
    print(table.to_string(float_format="{:.6g}".format))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    left.semilogy(table["condition"], "o-")
    left.set(title="Condition number of the Hessian at the optimum", xlabel="horizon")
    for name in ("shooting", "ilqr"):
        right.semilogy(table[f"{name}_iterations"], "o-", label=name)
    failed = table[~table["shooting_converged"]]
    right.plot(failed["shooting_iterations"], "kx", markersize=12, label="did not converge")
    right.set(title="Iterations to a gradient of 1e-6", xlabel="horizon")
    right.legend()
    return {"rows": rows}, figure


if __name__ == "__main__":
    main(experiment)
