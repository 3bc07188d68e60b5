"""A closure for Burgers turbulence on 32 points, with one agent at each, against Smagorinsky's."""

import functools
from typing import Any

import numpy as np

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, learner, per_cell
from experiments.driver import Report, main
from rljax.envs.pde.turbulence import DynamicSmagorinsky, spectrum_error

OFF_POLICY = learner(
    rljax.OffPolicyActorCritic,
    2_000_000,
    1e-4,
    # A short memory of the spectrum ties the shared reward to recent actions.
    {"discount": 0.7, "averaging": 0.5},
    num_envs=64,
    batch_size=256,
    normalize_rewards=True,
    warmup_steps=10_000,
    initial_std=0.3,
    entropy_weight=0,
)
GRADIENTS = learner(
    rljax.AnalyticPolicyGradient, 30_000, 5e-3, {"discount": 1}, num_envs=2, rollout_length=40
)
LEARNERS = {
    "Off-policy actor-critic": per_cell(OFF_POLICY),
    "Through the solver": per_cell(GRADIENTS),
}


def flows(policy: Any, env: rljax.Env, seed: int = HELD_OUT) -> tuple[np.ndarray, dict[str, Any]]:
    """The mean spectra [episodes, 2, k] of the second half of each episode, and all its info."""
    info = rljax.simulate(policy, env, episodes=16, seed=seed).info
    return np.asarray(info["spectra"])[:, env.time_limit // 2 :].mean(1), info


def measure(policy: Any, env: rljax.Env, seed: int = HELD_OUT) -> dict[str, Any]:
    own, reference = flows(policy, env, seed)[0].swapaxes(0, 1)
    return {"RMS log-spectrum error": np.mean(spectrum_error(own, reference))}


def experiment(quick: bool) -> Report:
    sizes = {"cells": 10, "fine_cells": 10, "time_limit": 2} if quick else {}
    env = rljax.make("BurgersTurbulence-v0", **sizes)
    baselines = {
        "C = 0.25": applications.constant(env, 0.25),
        "No model": applications.constant(env, 0),
        "Dynamic Smagorinsky": DynamicSmagorinsky(),
    }
    scored = functools.partial(measure, env=env)
    entries = applications.contest(env, scored, baselines, LEARNERS, quick)

    figure, axes = applications.panels(3)
    for i, entry in enumerate(entries.values()):
        spectra, info = flows(entry.policy, env)
        own, reference = spectra.mean(0)
        k, (u, fine) = (
            np.arange(len(own)) + 1,
            (np.asarray(info[n])[0, -1] for n in ("solution", "exact")),
        )
        if not i:
            x = np.linspace(0, 2 * np.pi, len(fine), endpoint=False)
            axes[0].plot(x, fine, "k", linewidth=0.7, label="Resolved simulation")
            axes[1].axhline(1, color="k", linewidth=0.7)
        axes[0].plot(x[:: len(fine) // len(u)], u, linewidth=1.2, **entry.style)
        axes[1].semilogy(k, own / reference, **entry.style)
    axes[0].set(title="Held-out forcing, t = 20", xlabel="x", ylabel="u")
    axes[1].set(
        title="Spectrum over t in [10, 20]", xlabel="k", ylabel="E / E of the resolved flow"
    )
    applications.plot_measure(axes[2], entries, "RMS log-spectrum error")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
