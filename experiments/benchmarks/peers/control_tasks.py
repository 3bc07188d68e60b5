"""Tasks that rljax and diffilqrax both solve, as (dynamics, cost, final_cost, params, x0, m)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def pendulum() -> tuple[Any, ...]:
    def dynamics(x: Any, u: Any, t: Any, params: Any) -> Any:
        speed = x[1] + 0.05 * (params[0] * jnp.sin(x[0]) - 0.1 * x[1] + u[0])
        return jnp.stack([x[0] + 0.05 * speed, speed])

    def cost(x: Any, u: Any, t: Any, params: Any) -> Any:
        return (x[0] ** 2 + 0.1 * x[1] ** 2 + params[1] * u[0] ** 2) / 2

    def final_cost(x: Any, params: Any) -> Any:
        return 50 * jnp.sum(x**2)

    return dynamics, cost, final_cost, jnp.array([9.81, 0.1]), jnp.array([np.pi, 0]), 1


def unicycle() -> tuple[Any, ...]:
    def dynamics(x: Any, u: Any, t: Any, params: Any) -> Any:
        return x + 0.1 * jnp.stack([u[0] * jnp.cos(x[2]), u[0] * jnp.sin(x[2]), u[1]])

    def cost(x: Any, u: Any, t: Any, params: Any) -> Any:
        return (100 * jnp.sum(x**2) + jnp.sum(u**2)) / 2

    return dynamics, cost, lambda x, params: 50 * jnp.sum(x**2), None, jnp.array([-1.0, -1, 1]), 2


def network(n: int) -> tuple[Any, ...]:
    """Steer a random recurrent network of n units to rest, through n / 4 inputs."""
    random = np.random.default_rng(n)
    weights = [jnp.asarray(random.normal(size=(n, k)) / k**0.5) for k in (n, n // 4)]

    def dynamics(x: Any, u: Any, t: Any, params: Any) -> Any:
        return x + 0.1 * (params[0] @ jnp.tanh(x) - x + params[1] @ u)

    def cost(x: Any, u: Any, t: Any, params: Any) -> Any:
        return (jnp.sum(x**2) + 0.1 * jnp.sum(u**2)) / 2

    x0 = jnp.asarray(random.normal(size=n))
    return dynamics, cost, lambda x, params: 5 * jnp.sum(x**2), weights, x0, n // 4


def task(name: str) -> tuple[Any, ...]:
    """ "pendulum", "unicycle", or "network n"."""
    kind, *size = name.split()
    return globals()[kind](*map(int, size))


def workload(mode: str, solve: Any, effort: Any, x0: Any) -> tuple[Any, Any]:
    """A compiled function of (params, x0), and its x0, from a solver's cost and its Σ u²."""
    if mode == "256 starts":
        starts = x0 + 0.3 * np.random.default_rng(0).normal(size=(256, len(x0)))
        return jax.jit(jax.vmap(solve, (None, 0))), starts
    return jax.jit(jax.grad(effort) if mode == "gradient" else solve), x0
