"""Finding four coefficients of a PDE from snapshots: DDPG, random search and least squares."""

import functools
from typing import Any

import jax
import numpy as np
import scipy.optimize

import rljax
from experiments import applications
from experiments.applications import SEEDS, learner
from experiments.driver import Report, main
from rljax.core.schedules import Exponential
from rljax.envs.pde.discovery import TERMS

SOLVES, GRADIENTS = 3000, 300
# Learners start at the middle of the box, which is nearly the default truth.
FAR = {"convection": 1.4, "diffusion": 0.07, "drift": -0.4, "decay": 0.3}
LEARNERS = {
    "DDPG": learner(
        rljax.DDPG,
        SOLVES,
        1e-3,
        num_envs=4,
        rollout_length=2,
        updates_per_step=8,
        hidden_sizes=(64, 64),
        # A short memory keeps the critic on the neighbourhood that the noise still reaches.
        buffer_size=800,
        warmup_steps=200,
        learning_rate=Exponential(1e-3, 3e-5, SOLVES),
        critic_learning_rate=3e-3,
        exploration=rljax.GaussianNoise(Exponential(0.4, 0.005, SOLVES)),
    ),
    "Through the solver": learner(
        rljax.AnalyticPolicyGradient,
        GRADIENTS,
        0.05,
        num_envs=1,
        rollout_length=1,
        hidden_sizes=(),
        normalize_rewards=False,
        learning_rate=Exponential(0.05, 1e-3, GRADIENTS),
    ),
}


@jax.jit
def solve(env: rljax.Env, coefficients: Any) -> jax.Array:
    return env.gymnax_env.snapshots(coefficients, env.params)


def truth(env: rljax.Env) -> np.ndarray:
    return np.array([env.params[name] for name in TERMS])


def least_squares(env: rljax.Env) -> tuple[np.ndarray, int]:
    """From the middle of the box, with finite differences. Also the solves that it took."""
    with jax.enable_x64():
        box, data = env.action_space, np.asarray(solve(env, truth(env)))
        fit = scipy.optimize.least_squares(
            lambda coefficients: np.ravel(np.asarray(solve(env, coefficients)) - data),
            (box.low + box.high) / 2,
            bounds=(box.low, box.high),
        )
    return fit.x, fit.nfev + len(TERMS) * fit.njev


def random_search(env: rljax.Env, seed: int, solves: int) -> np.ndarray:
    box, data = env.action_space, np.asarray(solve(env, truth(env)))
    draws = np.random.default_rng(seed).uniform(box.low, box.high, (solves, len(TERMS)))
    return draws[np.nanargmin([np.linalg.norm(np.asarray(solve(env, c)) - data) for c in draws])]


def proposal(method: Any) -> np.ndarray:
    return np.asarray(method(np.ones(1)) if callable(method) else method)


def measure(method: Any, env: rljax.Env) -> dict[str, Any]:
    return {"largest error in c": np.abs(proposal(method) - truth(env)).max()}


def experiment(quick: bool) -> Report:
    env = rljax.make("EquationDiscovery-v0", **({"cells": 8, "hold": 1} if quick else {}))
    summary, figure = discover(env, quick)
    if not quick:
        summary["far from the first guess"] = discover(env.replace(**FAR), quick)[0]
    return summary, figure


def discover(env: rljax.Env, quick: bool) -> Report:
    fitted, solves = least_squares(env)
    searches = [random_search(env, seed, 2 if quick else SOLVES) for seed in SEEDS]
    baselines = {"Random search": searches, f"Least squares, {solves} solves": fitted}
    scored = functools.partial(measure, env=env)
    entries = applications.contest(env, scored, baselines, LEARNERS, quick)

    figure, axes = applications.panels(3)
    exact = np.asarray(solve(env, truth(env)))[-1, 0]
    x = np.linspace(0, 2 * np.pi, len(exact), endpoint=False)
    axes[0].plot(x, exact, "ko", markersize=3, label="Data")
    for entry in entries.values():
        axes[0].plot(x, np.asarray(solve(env, proposal(entry.policy)))[-1, 0], **entry.style)
        for run in entry.runs:
            mismatch = 10 ** -run.history["episode_return"]
            axes[1].loglog(run.history["step"], mismatch, linewidth=0.7, **entry.style)
    axes[0].set(title="From sin x + 1/2, t = 1", xlabel="x", ylabel="u")
    axes[1].set(title="Proposals while learning", xlabel="solves", ylabel="mean square mismatch")
    applications.plot_measure(axes[2], entries, "largest error in c")
    axes[2].set_xscale("log")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
