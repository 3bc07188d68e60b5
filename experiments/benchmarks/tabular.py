"""Steps per second of every learner on tables and features: alone, and in a sweep of 1,024 runs.

The problems are garnets with 4 actions and 3 successors, in which a step ends the episode with
chance 0.01.
"""

import functools
from typing import Any

import rljax
from experiments.benchmarks.timing import measure, once, report
from experiments.driver import Report, run_driver

# Each with how many times fewer steps it is timed on.
LEARNERS = {
    "QLearning": (rljax.QLearning(), 1),
    "SARSA": (rljax.SARSA(), 1),
    "ExpectedSARSA": (rljax.ExpectedSARSA(), 1),
    "DoubleQLearning": (rljax.DoubleQLearning(), 1),
    "SoftQLearning": (rljax.SoftQLearning(), 1),
    "TD": (rljax.TD(), 1),
    "SemiGradientTD": (rljax.SemiGradientTD(), 1),
    "SemiGradientSARSA": (rljax.SemiGradientSARSA(), 1),
    "SemiGradientQLearning": (rljax.SemiGradientQLearning(), 1),
    "TD, 4 steps": (rljax.TD(n_step=4), 2),
    "NStepSARSA": (rljax.NStepSARSA(), 2),
    "MonteCarlo": (rljax.MonteCarlo(), 2),
    "OffPolicyMonteCarlo": (rljax.OffPolicyMonteCarlo(), 2),
    "GradientMonteCarlo": (rljax.GradientMonteCarlo(), 2),
    "TDLambda": (rljax.TDLambda(), 4),
    "LSTD, 8 features": (rljax.LSTD(features=rljax.features.Fourier(7)), 4),
    "DynaQ": (rljax.DynaQ(), 10),
}


def experiment(quick: bool) -> Report:
    problems = [rljax.problems.garnet(states, 4, 3, ending=0.01) for states in (50, 100_000)]
    runs, rows = 4 if quick else 1024, []
    for name, (algo, slowness) in LEARNERS.items():
        row: dict[str, Any] = {"workload": name}
        for mdp in problems:
            steps, size = (20_000 if quick else 1_000_000) // slowness, mdp.num_states
            alone = measure(functools.partial(rljax.train, algo, mdp, steps=steps), 3)
            sweep = functools.partial(rljax.sweep, algo, mdp, steps=steps // 50, eval_episodes=1)
            sweep(seeds=2)
            result, seconds = once(functools.partial(sweep, seeds=runs))
            row[f"compile_s_{size}"] = alone.compile
            row[f"alone_{size}"] = steps / alone.warm
            row[f"sweep_{size}"] = runs * result.data["step"].values[-1] / seconds
        rows.append(row)
    for row in rows:
        row["speedup"] = row["alone_50"] / rows[0]["alone_50"]
    summary, figure = report(rows)
    figure.axes[0].set_xlabel("speed beside Q-learning, alone on 50 states")
    return summary, figure


if __name__ == "__main__":
    run_driver(experiment)
