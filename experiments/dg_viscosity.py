"""Viscosity for discontinuous Galerkin, learned on random data and tested on a fixed box."""

import functools
from typing import Any

import numpy as np

import rljax
from experiments import applications
from experiments.applications import Entry, learner, per_cell
from experiments.driver import Report, main
from rljax.envs.numerics import galerkin
from rljax.envs.pde.dg_viscosity import action_for

CONSTANTS = {"advection": (0.01, 0), "burgers": (0.01, 0.1)}
PPO = learner(
    rljax.PPO,
    4_000_000,
    2e-3,
    {"discount": 0.3, "overshoot_cost": 1},
    num_envs=128,
    rollout_length=50,
    batch_size=512,
    epochs=3,
    critic_epochs=2,
    initial_std=0.15,
)
GRADIENTS = learner(
    rljax.AnalyticPolicyGradient, 24_000, 5e-3, {"discount": 1}, num_envs=2, rollout_length=20
)
LEARNERS = {
    "advection": {"Through the solver": per_cell(GRADIENTS), "PPO": per_cell(PPO)},
    "burgers": {"Through the solver": per_cell(GRADIENTS)},
}


def final(policy: Any, env: rljax.Env, episodes: int = 1) -> dict[str, np.ndarray]:
    paths = rljax.simulate(policy, env, episodes=episodes)
    last = {name: np.asarray(x)[:, -1] for name, x in paths.info.items()}
    # An episode that blew up has no last step.
    is_whole = np.asarray(paths.valid)[:, -1]
    return last | {name: np.where(is_whole, last[name], np.inf) for name in ("l1", "overshoot")}


def measure(policy: Any, env: rljax.Env, episodes: int = 1) -> dict[str, Any]:
    last = final(policy, env, episodes)
    return {"L1 error": last["l1"].mean(), "overshoot": last["overshoot"].mean()}


def compare(equation: str, quick: bool) -> tuple[dict[str, Entry], rljax.Env]:
    sizes = {"cells": 4, "degree": 1, "time_limit": 2} if quick else {}
    env = rljax.make("DGViscosity-v0", equation=equation, **sizes)
    held_out = env.replace(randomness=0)
    baselines = {f"g = {g}": applications.constant(env, action_for(g)) for g in CONSTANTS[equation]}
    scored = functools.partial(measure, env=held_out)
    return applications.contest(env, scored, baselines, LEARNERS[equation], quick), held_out


def experiment(quick: bool) -> Report:
    figure, axes = applications.panels(3)
    summary = {}
    for ax, equation in zip(axes, ["advection"] if quick else CONSTANTS, strict=False):
        entries, env = compare(equation, quick)
        summary[equation] = applications.summarize(entries)
        x = galerkin.points(env.gymnax_env.degree, env.gymnax_env.cells).T.ravel()
        for i, entry in enumerate(entries.values()):
            last = final(entry.policy, env)
            if not i:
                ax.plot(x, last["exact"][0].T.ravel(), "k", linewidth=0.7, label="Exact")
            ax.plot(x, last["solution"][0].T.ravel(), linewidth=1.2, **entry.style)
            if equation == "advection":
                axes[2].plot(*entry.measures.values(), "o", color=entry.style["color"])
        ax.set(title=f"{equation.capitalize()}, t = 1", xlabel="x", ylabel="ρ")
        ax.legend(frameon=False, fontsize=7)
    axes[2].set(title="Advection, each seed", xlabel="L1 error", ylabel="overshoot", ylim=0)
    return summary, figure


if __name__ == "__main__":
    main(experiment)
