"""MPC in a learned model: refitting on what it meets, against learning once from random steps.

Both get the same number of real steps, the same model and the same planner. Pendulum-v1 starts
anywhere, so random steps see every state. PendulumSwingUp-v0 starts hanging, and they rarely reach
the top. The reference is that planner in the true model.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main
from rljax import control, models

STEPS, SEEDS = 2000, range(100, 105)
OPTIONS = {"samples": 64, "iterations": 3}
AGENT: Any = rljax.LearnedMPC(
    control.mppi,
    options=OPTIONS,
    model=models.MLPModel(hidden_sizes=(32, 32)),
    termination=None,
    rollout_length=100,
    buffer_size=STEPS,
)


def experiment(quick: bool) -> Report:
    agent, steps, settings = AGENT, STEPS, dict[str, Any](seeds=SEEDS, evaluations=4)
    tasks = {"Pendulum-v1": (200, 12), "PendulumSwingUp-v0": (100, 4)}
    if quick:
        agent = agent.replace(model=models.MLPModel(hidden_sizes=(), updates=50), horizon=5)
        steps, settings, tasks = 400, {"seeds": 1, "evaluations": 2}, {"Pendulum-v1": (20, 1)}
    agents = {"refit": agent, "learn once": agent.replace(warmup_steps=steps)}

    summary = {}
    figure, axes = plt.subplots(1, len(tasks), figsize=(10, 4), layout="constrained", squeeze=False)
    for ax, (name, (length, episodes)) in zip(axes[0], tasks.items(), strict=True):
        env = rljax.make(name, time_limit=length)
        found = rljax.compare(agents, [env], steps=steps, eval_episodes=episodes, **settings)
        returns = found.data["evaluation_return"].squeeze("env")
        medians = returns.median("seed").to_pandas().T
        summary[name] = {"steps": list(medians.index), "final": returns.values[..., -1]}
        summary[name] |= medians.to_dict("list")
        print(f"{name}, median return:\n{medians.round(1)}")
        medians.plot(ax=ax, marker="o", title=name, xlabel="real steps", ylabel="median return")
        if not quick:
            planner = control.MPC(env, control.mppi, agent.horizon, OPTIONS)
            known = float(np.mean(rljax.evaluate(planner, env, episodes=200)))
            print(f"In the true model: {known:.1f}")
            summary[name]["true model"] = known
            ax.axhline(known, color="gray", linestyle=":", label="true model")
        ax.set_ylim(1.4 * medians.min(axis=None), 0)
        ax.legend()
    return summary, figure


if __name__ == "__main__":
    main(experiment)
