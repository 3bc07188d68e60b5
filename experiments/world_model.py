"""Controllers that never train on the real task: a cart-pole with no velocities, and a hot rod.

The rod is u_t = 0.01 u_xx + 0.6 u + Σ aᵢ bᵢ(x) on 64 points, cold at both ends, with three heaters.
Its two slowest modes grow. Each step costs the mean of u², and a little for the heating. The agents
see the whole field, and model either all of it or a code of 6 numbers. LQR knows the equation.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.linalg
from gymnax.environments.classic_control import CartPole

import rljax
from experiments.driver import Report, main
from rljax import control, models

SEEDS, POINTS, LATENT, LENGTH, DT = range(100, 105), 64, 6, 40, 0.1
GRID = np.arange(1, POINTS + 1) / (POINTS + 1)


class CartPoleWithoutVelocities(CartPole):
    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> jax.Array:
        return jnp.stack([state.x, state.theta])

    def observation_space(self, params: Any) -> Any:
        return rljax.Box(-np.inf, np.inf, (2,))


def rod_system() -> control.LinearQuadratic:
    """The exact step, with the heating held constant."""
    laplacian = scipy.linalg.toeplitz([-2, 1] + [0] * (POINTS - 2)) * (POINTS + 1) ** 2
    heaters = 2 * np.exp(-(((GRID[:, None] - [0.2, 0.5, 0.8]) / 0.12) ** 2))
    rates = np.block(
        [[0.01 * laplacian + 0.6 * np.eye(POINTS), heaters], [np.zeros((3, POINTS + 3))]]
    )
    A, B = np.hsplit(scipy.linalg.expm(DT * rates)[:POINTS], [POINTS])
    return control.LinearQuadratic(A, B, 2 * np.eye(POINTS) / POINTS, 0.04 * np.eye(3))


def rod(system: control.LinearQuadratic) -> rljax.Env:
    orders = np.arange(1, 17)
    modes = np.sin(np.pi * GRID[:, None] * orders) / (2 * orders)

    def step(key: jax.Array, u: jax.Array, heat: jax.Array, params: Any) -> tuple[Any, ...]:
        cost = (u @ system.Q @ u + heat @ system.R @ heat) / 2
        return system.A @ u + system.B @ heat, -cost, False

    return rljax.Env.from_functions(
        lambda key, params: modes @ jax.random.normal(key, orders.shape),
        step,
        action_space=rljax.Box(-2, 2, (3,)),
        discount=1,
        time_limit=LENGTH,
    )


def cart_agents() -> dict[str, Any]:
    return {
        "evolution": rljax.WorldModel(),
        "Dreamer": rljax.Dreamer(iterations=60),
    }


def rod_agents() -> dict[str, Any]:
    shared: Any = {"model": models.RecurrentModel(2), "termination": None, "buffer_size": 2000}
    evolved: Any = rljax.WorldModel(**shared, horizon=30, std=0.1, generations=40)
    coder = models.Autoencoder(LATENT, hidden_sizes=(32,))
    return {
        "evolution, POD": evolved.replace(autoencoder=models.POD(LATENT)),
        "evolution, auto-encoder": evolved.replace(autoencoder=coder),
        "evolution, full state": evolved,
    }


def trained(agents: dict[str, Any], env: rljax.Env, steps: int, seeds: Any) -> dict[str, list[Any]]:
    """Each agent's policy for each seed."""
    return {
        name: [rljax.train(agent, env, steps=steps, seed=seed).policy for seed in seeds]
        for name, agent in agents.items()
    }


def mean_returns(policies: dict[str, list[Any]], env: rljax.Env) -> dict[str, np.ndarray]:
    """All play the same 100 episodes."""
    return {
        name: np.array([rljax.simulate(x, env, episodes=100, seed=1).returns.mean() for x in some])
        for name, some in policies.items()
    }


def experiment(quick: bool) -> Report:
    system, seeds, steps = rod_system(), SEEDS, 4000
    env, carts, rods = rod(system), cart_agents(), rod_agents()
    if quick:
        model = models.RecurrentModel(1, hidden_sizes=(), updates=20, sequence_length=2)
        small = rods["evolution, POD"].replace(model=model, generations=2, horizon=5)
        carts, rods, seeds, steps = {}, {"evolution, POD": small}, range(1), 500
    cart = rljax.Env(CartPoleWithoutVelocities())
    balanced = mean_returns(trained(carts, cart, steps, seeds), cart)
    policies, gains = trained(rods, env, steps, seeds), control.infinite_horizon_lqr(system).gains
    for name, factor in {"LQR, full state": 1.0, "no control": 0.0}.items():
        policies[name] = [jax.tree_util.Partial(jnp.matmul, factor * gains)]
    costs = {name: -returns for name, returns in mean_returns(policies, env).items()}

    for title, results in {"CartPole's return": balanced, "The rod's cost": costs}.items():
        table = pd.DataFrame({name: np.percentile(x, [50, 0, 100]) for name, x in results.items()})
        print(f"{title}:\n{table.set_axis(['median', 'least', 'most']).T.round(3)}")
    figure, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
    for ax, results, title in zip(
        axes, (balanced, costs), ("CartPole: return", "Rod: cost"), strict=False
    ):
        for name, values in results.items():
            ax.plot(values, [name] * len(values), "o", alpha=0.6)
        ax.set(title=f"{title} of each seed")
    axes[1].set_xscale("log")
    field = rljax.simulate(policies["evolution, POD"][0], env, episodes=100, seed=1).observations[0]
    limit = float(abs(field).max())
    image = axes[2].imshow(
        field.T, "RdBu_r", aspect="auto", extent=(0, LENGTH * DT, 1, 0), vmin=-limit, vmax=limit
    )
    axes[2].set(title=f"The rod, controlled through {LATENT} POD modes", xlabel="t", ylabel="x")
    figure.colorbar(image)
    return {"cartpole_returns": balanced, "rod_costs": costs}, figure


if __name__ == "__main__":
    main(experiment)
