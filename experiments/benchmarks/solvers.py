"""Every solver and planner with its defaults, called directly, on a small and a large problem."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import rljax
from experiments.benchmarks.timing import measure, report
from experiments.driver import Report, run_driver
from rljax import control, dp, search


def ring(x: Any, u: Any, t: Any, params: Any) -> Any:
    return 0.9 * x + 0.1 * jnp.sin(jnp.roll(x, 1)) + 0.1 * u.repeat(2)


def effort(x: Any, u: Any, t: Any, params: Any) -> Any:
    return x @ x + u @ u


def calls(states: int, size: int, horizon: int) -> dict[str, Any]:
    mdp = rljax.problems.garnet(states, 6, 3, discount=0.95)
    side = round(states**0.5)
    maze = rljax.problems.gridworld(("S" + "." * side + " ") * side + "." * side + "G", discount=1)
    task = (
        control.Problem(ring, effort, bounds=(-1, 1)),
        np.ones(size),
        np.zeros((horizon, size // 2)),
    )
    eye = np.eye(size)
    system = control.LinearQuadratic(A=np.roll(eye, 1, 0), B=eye[:, ::2], Q=eye, R=eye[::2, ::2])
    on_mdp = [
        dp.solve,
        dp.value_iteration,
        dp.q_iteration,
        dp.policy_iteration,
        dp.modified_policy_iteration,
        dp.average_reward,
    ]
    planners = [
        control.ilqr,
        control.shooting,
        control.pontryagin,
        control.random_shooting,
        control.cem,
        control.mppi,
        control.evolution_strategy,
    ]
    listed: list[Any] = [
        *((solver, mdp) for solver in on_mdp),
        (dp.soft_value_iteration, mdp, 0.1),
        (dp.evaluate_policy, mdp, np.zeros(states, int)),
        (dp.finite_horizon, mdp, horizon),
        (rljax.approximate_value_iteration, mdp, rljax.features.Fourier(7)),
        (search.mcts, mdp, 0, 0),
        (search.expectimax, mdp, 0, 10),
        (search.dijkstra, maze, 0),
        (control.lqr, system, horizon),
        (control.infinite_horizon_lqr, system),
        *((planner, *task) for planner in planners),
    ]
    named = {function.__name__: functools.partial(function, *rest) for function, *rest in listed}
    return named | {"solve, at discount 1": functools.partial(dp.solve, maze)}


def experiment(quick: bool) -> Report:
    sizes = {"small": (20, 2, 20)} | ({} if quick else {"large": (20_000, 40, 200)})
    rows: dict[str, Any] = {}
    for label, size in sizes.items():
        for name, call in calls(*size).items():
            timing, row = measure(call, 2), rows.setdefault(name, {"workload": name})
            row |= {f"{label}_compile_s": timing.compile, f"{label}_ms": 1000 * timing.warm}
    summary, figure = report(list(rows.values()))
    figure.axes[0].clear()
    figure.axes[0].barh(list(rows), [row["small_compile_s"] for row in rows.values()])
    figure.axes[0].set_xlabel("seconds to compile")
    return summary, figure


if __name__ == "__main__":
    run_driver(experiment)
