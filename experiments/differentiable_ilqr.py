"""Recover a pendulum's mass and its driver's cost from demonstrations, by gradient through iLQR.

The demonstrations are noisy records of optimal plans, in which the limit on the torque is often
active. The weight of the angle is fixed at 1, as scaling a cost changes no plan.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from experiments.driver import Report, main
from rljax.control import Problem, ilqr

TRUTH = {"mass": 1.3, "weight of speed": 0.2, "weight of torque": 0.05}
LIMIT, HORIZON, NOISE = 3.0, 40, 0.02


def dynamics(x: jax.Array, u: jax.Array, t: Any, params: jax.Array) -> jax.Array:
    speed = x[1] + 0.05 * (u[0] / params[0] - 9.81 * jnp.sin(x[0]))
    return jnp.stack([x[0] + 0.05 * speed, speed])


def cost(x: jax.Array, u: jax.Array, t: Any, params: jax.Array) -> jax.Array:
    return x[0] ** 2 + params[1] * x[1] ** 2 + params[2] * u[0] ** 2


def behaviour(log_params: jax.Array, x0: Any) -> jax.Array:
    """The angle, speed and torque of the optimal plan, [T, 3]."""
    problem = Problem(dynamics, cost, params=jnp.exp(log_params), bounds=(-LIMIT, LIMIT))
    plan = ilqr(problem, x0, jnp.zeros((HORIZON, 1)))
    return jnp.hstack([plan.states[:-1], plan.controls])


def experiment(quick: bool) -> Report:
    random, truth = np.random.default_rng(0), np.array(list(TRUTH.values()))
    starts = random.uniform([-2, -3], [2, 3], (4 if quick else 32, 2))
    losses: list[float] = []
    guesses: list[np.ndarray] = []

    @jax.jit
    @jax.value_and_grad
    def loss(log_params: jax.Array, shown: Any) -> jax.Array:
        return jnp.mean((jax.vmap(behaviour, (None, 0))(log_params, starts) - shown) ** 2)

    def objective(log_params: np.ndarray) -> Any:
        value, gradient = loss(log_params, shown)
        losses.append(float(value))
        guesses.append(np.exp(log_params))
        return value, gradient

    with jax.enable_x64():
        exact = np.array([behaviour(jnp.log(truth), x0) for x0 in starts])
        shown = exact + NOISE * random.normal(size=exact.shape)
        found = np.exp(minimize(objective, np.zeros(3), jac=True, method="L-BFGS-B").x)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    left.semilogy(losses)
    left.axhline(NOISE**2, color="black", linestyle=":", label="noise in the records")
    left.set(title="Mean squared error of the plans", xlabel="gradients taken")
    left.legend()
    for name, curve, value in zip(TRUTH, np.transpose(guesses), truth, strict=True):
        (line,) = right.semilogy(curve, label=name)
        right.axhline(value, color=line.get_color(), linestyle=":")
    right.set(title="Estimates, and the truth (dotted)", xlabel="gradients taken")
    right.legend()
    summary = {
        "found": dict(zip(TRUTH, found.tolist(), strict=True)),
        "truth": TRUTH,
        "gradients": len(losses),
        "share_at_limit": float(np.mean(abs(exact[..., 2]) == LIMIT)),
    }
    print(*(f"{name}: {value}" for name, value in summary.items()), sep="\n")
    return summary, figure


if __name__ == "__main__":
    main(experiment)
