"""TRPO as the theory has it, on a random MDP where every quantity is exact.

The lower bound guarantees progress, but only in steps far smaller than those taken in practice.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main
from rljax import dp

MAX_KL = 0.01


def sampled_trpo(mdp: rljax.MDP, iterations: int) -> tuple[jax.Array, jax.Array]:
    """The exact J and the measured KL of `rljax.TRPO`, at each iteration."""
    algo = rljax.TRPO(max_kl=MAX_KL)

    def step(state: Any, _: None) -> Any:
        law: Any = algo.policy(state, mdp).distribution(jnp.arange(mdp.num_states))
        state, metrics = algo.step(state, mdp)
        return state, (law.logits, metrics["kl"])

    run = jax.jit(lambda key: jax.lax.scan(step, algo.init(key, mdp), length=iterations)[1])
    logits, kl = run(jax.random.key(0))
    return dp.expected_return(mdp, dp.softmax_policy(mdp, logits)), kl


def experiment(quick: bool) -> Report:
    mdp = rljax.problems.garnet(10, 4, 3, discount=0.9)
    few, many = (5, 20) if quick else (60, 2000)
    ascents = {
        "penalty (the theory)": dp.ideal_trpo(mdp, many),
        f"max KL ≤ {MAX_KL}": dp.ideal_trpo(mdp, few, max_kl=MAX_KL),
    }
    curves = {name: (np.asarray(a.returns), np.asarray(a.mean_kl)) for name, a in ascents.items()}
    if not quick:
        curves[f"sampled, mean KL ≤ {MAX_KL}"] = jax.device_get(sampled_trpo(mdp, few))

    old, direction = np.full((10, 4), 0.25), np.asarray(dp.natural_gradient(mdp, np.zeros((10, 4))))
    lengths = np.linspace(-0.0005, 0.0015, 81)
    new = dp.softmax_policy(mdp, lengths[:, None, None] * direction)
    bounds = dp.lower_bounds(mdp, old, new)

    figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    axes[0].plot(lengths, dp.expected_return(mdp, new), "k", label="J")
    axes[0].plot(lengths, dp.surrogate(mdp, old, new), "C3--", label="surrogate")
    axes[0].plot(lengths, bounds.total_variation, "C4", label="TV bound")
    axes[0].plot(lengths, bounds.kl, "C5", label="KL bound")
    axes[0].set(
        title="The bounds touch J at the old policy", xlabel="step along the natural gradient"
    )
    for name, (returns, kl) in curves.items():
        axes[1].semilogx(1 + np.arange(len(returns)), returns, label=name)
        axes[2].loglog(1 + np.arange(len(kl)), np.where(kl > 0, kl, np.nan))
    axes[1].set(title="Exact J", xlabel="iteration")
    axes[2].set(title="Mean KL of each step", xlabel="iteration", ylim=(1e-9, 0.1))
    for ax in axes[:2]:
        ax.legend(frameon=False)

    summary = {
        name: {
            "last_return": returns[-1],
            "worst_change": np.diff(returns).min(),
            "first_kl": kl[0],
        }
        for name, (returns, kl) in curves.items()
    }
    for name, numbers in summary.items():
        print(f"{name}:", ", ".join(f"{key} {value:.4g}" for key, value in numbers.items()))
    return summary, figure


if __name__ == "__main__":
    main(experiment)
