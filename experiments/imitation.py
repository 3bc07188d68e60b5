"""Three ways to add four planned demonstrations to PPO, on the cart-pole swing-up.

The teacher is MPC with MPPI in the true model. Cloning alone drops the pole once it strays from
what it was shown. The score is the steps of RL until the best action first earns `TARGET`, which
takes swinging the pole up at once and holding it. RL alone gets the best of three learning rates.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rljax
from experiments.driver import Report, main
from rljax import control, imitation
from rljax.core.schedules import Exponential, Linear

TARGET, STEPS, SEEDS, EVERY = -30, 250_000, range(100, 105), 5000
PPO: Any = rljax.preset("ppo", "Pendulum-v1").algo.replace(gae_lambda=0.9, initial_std=0.5)


def ppo(rate: float = 1e-3) -> Any:
    return PPO.replace(learning_rate=Linear(rate, 0, 400_000))


def experiment(quick: bool) -> Report:
    env = rljax.make("CartPoleSwingUp-v0", discount=0.98, time_limit=100)
    teacher: Any = control.MPC(env, control.mppi, options={"samples": 128, "iterations": 4})
    if quick:
        teacher = lambda seen: -seen[3:4]  # noqa: E731
    paths = rljax.simulate(teacher, env, episodes=4, seed=11)
    shown = imitation.demonstrations(paths)
    agents = {f"RL alone, rate {rate}": ppo(rate) for rate in (5e-4, 1e-3, 2e-3)} | {
        "cloning, then RL": rljax.CloningThenRL(ppo(), *shown),
        "weighted cloning term": rljax.WithExamples(ppo(), *shown, weight=Linear(1, 0, 200_000)),
        "distillation": rljax.Distillation(
            ppo(), *shown, max_distance=Exponential(0.2, 1, 200_000)
        ),
    }
    steps, seeds = (2 * EVERY, range(1)) if quick else (STEPS, SEEDS)
    if quick:
        agents = {"cloning alone": rljax.BehaviorCloning(*shown, hidden_sizes=())}
    found = rljax.compare(agents, [env], seeds=seeds, steps=steps, evaluations=steps // EVERY)
    returns = found.data["evaluation_return"].squeeze("env")
    times = EVERY * (1 + np.arange(returns.shape[-1]))
    needed = np.where(returns >= TARGET, times, np.inf).min(-1)
    columns = {
        "steps to target": np.median(needed, 1),
        "final return": returns[..., -1].median("seed"),
    }
    table = pd.DataFrame(columns, index=list(agents))
    summary = {"teacher": paths.returns.mean(), "steps": dict(zip(agents, needed, strict=True))}
    summary["final"] = table["final return"].to_dict()
    if not quick:
        alone = rljax.BehaviorCloning(*shown)
        clones = rljax.sweep(alone, env, seeds=seeds, steps=500 * len(shown.actions))
        summary["cloning alone"] = float(clones.data["final_return"].median())
        print(
            f"The teacher earns {summary['teacher']:.1f}, its clone {summary['cloning alone']:.1f}."
        )
    print(f"Medians:\n{table.round(1)}")

    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for name, curve in zip(agents, returns.median("seed").values, strict=True):
        ax.plot(times, -curve, ":" if "alone" in name else "-", label=name)
    ax.axhline(-TARGET, color="gray", linewidth=0.8, label="target")
    ax.set(xlabel="steps of RL", ylabel="median cost (minus the return)", yscale="log")
    ax.legend()
    return summary, figure


if __name__ == "__main__":
    main(experiment)
