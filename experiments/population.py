"""DDPG with selection among eight agents, against the best of the same eight left alone."""

import functools
from typing import Any

import numpy as np

import rljax
from experiments import applications
from experiments.applications import SEEDS
from experiments.chemotherapy import SHARED, SPREAD
from experiments.driver import Report, main

AGENTS, STEPS, INTERVAL = 8, 40_000, 2000
LEARNER = rljax.DDPG(
    hidden_sizes=(32, 32), n_step=5, exploration=rljax.OrnsteinUhlenbeckNoise(), **SHARED
)
RANGES = {
    "learning_rate": (1e-5, 1e-2),
    "critic_learning_rate": (1e-4, 1e-2),
    "exploration.std": (0.05, 1),
    "target_rate": (1e-3, 0.1),
}
# With nobody replaced, the seeds, the settings and the final choice are otherwise the same.
REPLACED = {"Population": 2, "Best of 8 independent runs": 0}


def evolve(env: rljax.Env, replaced: int, seed: int, quick: bool) -> Any:
    low, high = np.log(list(RANGES.values())).T
    logs = np.random.default_rng(seed).uniform(low, high, (AGENTS, len(RANGES)))
    settings = [dict(zip(RANGES, row, strict=True)) for row in np.exp(logs).tolist()]
    steps, interval = (2, 1) if quick else (STEPS, INTERVAL)
    return rljax.population_based_training(
        LEARNER, env, settings, steps=steps, interval=interval, replaced=replaced, seed=seed
    )


def measure(population: Any, env: rljax.Env) -> dict[str, Any]:
    return {"cost on held-out patients": applications.cost(population.best.policy, env, 1000)}


def experiment(quick: bool) -> Report:
    env = rljax.make("Chemotherapy-v0", discount=1, spread=SPREAD)
    outcomes = {
        name: [evolve(env, replaced, seed, quick) for seed in SEEDS[: 1 if quick else None]]
        for name, replaced in REPLACED.items()
    }
    entries = applications.contest(env, functools.partial(measure, env=env), outcomes, {}, quick)

    figure, axes = applications.panels(3)
    for ax, (name, entry), colour in zip(axes, entries.items(), ("#0072B2", "0.55"), strict=False):
        entry.style["color"] = colour
        scores = entry.policy.lineage.pivot(index="step", columns="agent", values="score")
        ax.plot(-scores, color=colour, linewidth=0.8)
        ax.set(title=name, xlabel="steps of each agent", ylabel="cost of each agent", ylim=(7, 40))
    applications.plot_measure(axes[2], entries, "cost on held-out patients")
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
