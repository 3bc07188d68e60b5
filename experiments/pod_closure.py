"""Viscosities that close an eight-mode model of Burgers, learned at Re = 1000 and used above it."""

import functools
from typing import Any

import numpy as np

import rljax
from experiments import applications
from experiments.applications import learner
from experiments.driver import Report, main

REYNOLDS = (1200, 1500, 2000)
LEARNERS = {
    "PPO": learner(
        rljax.PPO,
        600_000,
        2e-3,
        {"discount": 0.95},
        num_envs=32,
        rollout_length=50,
        initial_std=0.3,
    ),
    "Through the solver": learner(
        rljax.AnalyticPolicyGradient, 100_000, 1e-2, num_envs=4, rollout_length=50
    ),
}


def measure(policy: Any, env: rljax.Env) -> dict[str, Any]:
    errors = {x: -rljax.simulate(policy, env.replace(reynolds=x)).rewards for x in REYNOLDS}
    return {f"RMS error × 1000, Re = {x}": 1e3 * np.mean(e) ** 0.5 for x, e in errors.items()}


def experiment(quick: bool) -> Report:
    sizes = {"points": 33, "time_limit": 2} if quick else {}
    env = rljax.make("PODClosure-v0", discount=1, **sizes)
    baselines = {
        "Tuned viscosity": applications.constant(env, 8e-4 * np.arange(1, 9) / 8),
        "Galerkin": applications.constant(env, 0),
    }
    scored = functools.partial(measure, env=env)
    entries = applications.contest(env, scored, baselines, LEARNERS, quick)

    figure, axes = applications.panels(3)
    x, t = np.linspace(0, 1, env.gymnax_env.points), np.arange(1, env.time_limit + 1) / 50
    for i, entry in enumerate(entries.values()):
        paths = rljax.simulate(entry.policy, env.replace(reynolds=REYNOLDS[-1]))
        last = {name: np.asarray(u)[0, -1] for name, u in paths.info.items()}
        if not i:
            axes[0].plot(x, last["projected"], "k", linewidth=2.5, label="Projected truth")
        axes[0].plot(x, last["solution"], linewidth=1.2, **entry.style)
        axes[1].semilogy(t, np.sqrt(-np.asarray(paths.rewards)[0]), **entry.style)
    axes[0].set(title=f"Re = {REYNOLDS[-1]}, t = 1", xlabel="x", ylabel="u")
    axes[1].set(title="Distance from the projected truth", xlabel="t")
    applications.plot_measure(axes[2], entries, f"RMS error × 1000, Re = {REYNOLDS[-1]}")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
