"""iLQR swings a pole up on a cart: how the plan changes as the limit on the force tightens.

Local minima abound, such as plans that let the pole go round once more. So each plan is the best
from several random guesses.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main
from rljax.control import Problem, ilqr


def experiment(quick: bool) -> Report:
    figure, axes = plt.subplots(3, 1, figsize=(7, 7), sharex=True, layout="constrained")
    plans, guesses = {}, np.random.default_rng(0).uniform(-1, 1, (1 if quick else 16, 120, 1))
    for limit in [10] if quick else [20, 10, 5, 3]:
        env = rljax.make("CartPoleSwingUp-v0", discount=1, max_force=limit, method="heun")
        problem = Problem.from_env(env)
        tried = [ilqr(problem, env.reset(0)[1], limit * guess) for guess in guesses]
        plan = jax.device_get(min(tried, key=lambda plan: plan.cost))
        position, angle, _, _ = problem.env_states(plan.states).value.T
        for ax, curve in zip(axes, (np.cos(angle), position, plan.controls), strict=True):
            ax.plot(env.params.dt * np.arange(len(curve)), curve, label=f"±{limit} N")
        plans[limit] = {
            "cost": float(plan.cost),
            "worst_cost": max(float(plan.cost) for plan in tried),
            "iterations": int(plan.iterations),
            "share_at_limit": float(np.mean(abs(plan.controls) == limit)),
            "final_height": float(np.cos(angle[-1])),
        }
        print(f"±{limit} N:", *(f"{name} {value:.4g}" for name, value in plans[limit].items()))
    for ax, label in zip(axes, ("height of the pole", "cart (m)", "force (N)"), strict=True):
        ax.set(ylabel=label)
    axes[0].set(title="Swinging up a cart-pole by iLQR")
    axes[0].legend(title="limit")
    axes[-1].set(xlabel="seconds")
    return {"plans": plans}, figure


if __name__ == "__main__":
    main(experiment)
