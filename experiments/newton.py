"""A first guess for Newton's method, learned on 64 cells and used in a solver on 64 and on 128."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, learner, per_cell
from experiments.driver import Report, main
from rljax.envs.pde import newton


def extrapolate(share: Any, previous: jax.Array, current: jax.Array) -> jax.Array:
    return current + share * (current - previous)


BASELINES = {
    "Extrapolation": Partial(extrapolate, 1.0),
    "Previous state": Partial(extrapolate, 0.0),
}
LEARNERS = {
    "PPO": per_cell(
        learner(
            rljax.PPO,
            5_000_000,
            2e-3,
            num_envs=256,
            rollout_length=20,
            batch_size=512,
            epochs=2,
            critic_epochs=1,
            initial_std=0.1,
        )
    ),
    # The count of solves has no gradient, so this descends the first residual alone.
    "Through the solver": per_cell(
        learner(
            rljax.AnalyticPolicyGradient,
            24_000,
            5e-3,
            {"solve_cost": 0},
            num_envs=8,
            rollout_length=1,
        )
    ),
}


@jax.jit
def solve(method: Any, env: rljax.Env, seed: Any) -> Any:
    """An ordinary solver, on 200 instances: each step's guess, solution and linear solves."""
    if hasattr(method, "act"):
        method = rljax.as_function(method, newton.observe, newton.guess)

    def step(states: Any, _: None) -> Any:
        guess = method(*states)
        root = newton.implicit_step(states[1], guess, env.params)
        solves = jnp.where(root.converged, root.solves, jnp.nan)
        return (states[1], root.solution), (guess, root.solution, solves)

    def march(key: jax.Array) -> Any:
        return jax.lax.scan(step, tuple(env.reset(key)[1].value), length=20)[1]

    return jax.vmap(march)(jax.random.split(jax.random.key(seed), 200))


def measure(method: Any, envs: list[rljax.Env], seed: int = HELD_OUT) -> dict[str, Any]:
    return {
        f"solves per step, {env.gymnax_env.cells} cells": np.mean(solve(method, env, seed)[2])
        for env in envs
    }


def experiment(quick: bool) -> Report:
    with jax.enable_x64():
        grids = [6] if quick else [64, 128]
        envs = [rljax.make("NewtonGuess-v0", discount=0, cells=cells) for cells in grids]
        scored = functools.partial(measure, envs=envs)
        entries = applications.contest(envs[0], scored, BASELINES, LEARNERS, quick)
        runs = [jax.device_get(solve(x.policy, envs[0], HELD_OUT)) for x in entries.values()]

    figure, axes = applications.panels(3)
    x, steps = np.arange(grids[0]) / grids[0], np.arange(1, 21)
    for entry, (guesses, solutions, solves) in zip(entries.values(), runs, strict=True):
        axes[1].semilogy(x, np.abs(guesses - solutions)[0, 9], linewidth=1.2, **entry.style)
        axes[2].plot(steps, solves.mean(0), **entry.style)
    for step in (1, 5, 10, 20):
        axes[0].plot(x, solutions[0, step - 1], color=str(0.7 - step / 30), label=f"step {step}")
    axes[0].set(title="A held-out solution", xlabel="x", ylabel="ρ")
    axes[0].legend(frameon=False, fontsize=8)
    axes[1].set(title="Error of the guess, step 10", xlabel="x")
    axes[2].set(title="Linear solves, mean of 200", xlabel="step", xticks=[1, 5, 10, 15, 20])
    applications.add_legend(figure, axes[2])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
