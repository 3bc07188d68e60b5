"""Damping inflow disturbances with one source and five sensors, against opposition control."""

import functools
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, learner
from experiments.driver import Report, main
from rljax.envs.pde import flow


def opposition(gain: Any, observation: jax.Array) -> jax.Array:
    """-gain (u - 0.5), two cells before the source."""
    return -gain * flow.UNIT * observation[-2:-1]


BASELINES = {"Opposition": Partial(opposition, 25.0), "No control": Partial(opposition, 0.0)}
LEARNERS = {
    "PPO": learner(
        rljax.PPO,
        600_000,
        3e-3,
        {"discount": 0.85, "reach": 0.2},
        rollout_length=100,
        initial_std=0.3,
    ),
    "Through the solver": learner(
        rljax.AnalyticPolicyGradient,
        300_000,
        1e-2,
        {"discount": 1, "reach": 0.2},
        num_envs=4,
        rollout_length=25,
    ),
}


def measure(policy: Any, env: rljax.Env) -> dict[str, Any]:
    return {"cost": -np.mean(episodes(policy, env).returns)}


episodes = functools.partial(rljax.simulate, episodes=200, seed=HELD_OUT)


def experiment(quick: bool) -> Report:
    env = rljax.make("FlowControl-v0", **({"cells": 10, "time_limit": 2} if quick else {}))
    scored = functools.partial(measure, env=env)
    entries = applications.contest(env, scored, BASELINES, LEARNERS, quick)

    figure, axes = applications.panels(3)
    for entry in entries.values():
        u = np.asarray(episodes(entry.policy, env).info["solution"])[:, -1]
        x = flow.LENGTH * (np.arange(u.shape[1]) + 0.5) / u.shape[1]
        axes[0].plot(x, u[0], linewidth=1.2, **entry.style)
        axes[1].semilogy(x, np.sqrt(np.mean((u - flow.SPEED) ** 2, 0)), **entry.style)
    for ax in axes[:2]:
        ax.axvline(flow.LENGTH / 2, color="k", linewidth=0.5)
    axes[0].set(title="Held-out inflow, t = 10", xlabel="x (the source is at 1)", ylabel="u")
    axes[1].set(title="Over 200 inflows", xlabel="x", ylabel="RMS of u - 0.5")
    applications.plot_measure(axes[2], entries, "cost")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
