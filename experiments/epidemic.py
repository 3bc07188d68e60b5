"""Containing a stochastic epidemic. On the chain, backward induction judges each policy exactly."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, Entry, learner
from experiments.driver import Report, main
from rljax import dp
from rljax.core.schedules import Linear
from rljax.envs.epidemic import CONTROLS, State

STEPS = 3_000_000
PPO = learner(
    rljax.PPO,
    STEPS,
    3e-3,
    num_envs=256,
    rollout_length=30,
    batch_size=1024,
    epochs=3,
    critic_epochs=3,
    gae_lambda=0.7,
    entropy_weight=Linear(0.03, 0, STEPS),
)
GRADIENTS = learner(rljax.AnalyticPolicyGradient, STEPS // 4, 3e-3, num_envs=128, rollout_length=30)


def on_the_chain(env: rljax.Env, quick: bool) -> tuple[dict[str, Entry], Any, np.ndarray]:
    """The contest, a function from a policy to its table [periods, states], and the states."""
    size, first, periods = env.gymnax_env.population, env.gymnax_env.infected, env.time_limit
    mdp = rljax.problems.epidemic(size, first)
    people = np.array(mdp.names.states.levels[0], float).T

    def table(policy: Any) -> np.ndarray:
        if not callable(policy):
            return np.broadcast_to(policy, (periods, mdp.num_states))
        states = State._make(np.broadcast_arrays(*people, np.arange(periods)[:, None] / periods))
        sense = functools.partial(env.gymnax_env.sense, params=env.params)
        return np.asarray(policy(jax.jit(jax.vmap(jax.vmap(sense)))(states)))

    def measure(policy: Any) -> dict[str, Any]:
        values = np.asarray(dp.evaluate_finite_horizon(mdp, table(policy)))
        return {"exact cost": -values[0, mdp.index((size - first, first))]}

    baselines = {
        "Optimum": np.asarray(dp.finite_horizon(mdp, periods).policy),
        "0.7 while I ≥ 1": 2 * (people[1] >= 1),
        "No control": 0,
    }
    return applications.contest(env, measure, baselines, {"PPO": PPO}, quick), table, people


def while_infected(cut: Any, observation: jax.Array) -> jax.Array:
    return jnp.where(observation[1:2] > 0, cut, 0)


def on_the_diffusion(env: rljax.Env) -> dict[str, Entry]:
    def measure(policy: Any) -> dict[str, Any]:
        return {"cost, mean of 20,000 outbreaks": applications.cost(policy, env, 20_000)}

    baselines = {
        "0.7 while I > 0": Partial(while_infected, 0.7),
        "No control": Partial(while_infected, 0.0),
    }
    return applications.contest(
        env, measure, baselines, {"PPO": PPO, "Through the solver": GRADIENTS}, False
    )


def experiment(quick: bool) -> Report:
    env = rljax.make("Epidemic-v0", discount=1, **({"population": 6} if quick else {}))
    entries, table, people = on_the_chain(env, quick)
    summary = {"chain": applications.summarize(entries)}

    figure, axes = applications.panels(3)
    susceptible = 3 * env.gymnax_env.population // 4
    for ax, name in zip(axes, ("Optimum", "PPO"), strict=False):
        cuts = np.take(CONTROLS, table(entries[name].policy)[:, people[0] == susceptible]).T
        image = ax.imshow(cuts, origin="lower", aspect="auto", cmap="Blues", vmin=-0.1, vmax=0.7)
        ax.set(title=f"{name}, {susceptible} susceptible", xlabel="step", ylabel="infected")
    figure.colorbar(image, ax=axes[1], ticks=CONTROLS, label="cut in contacts")

    if not quick:
        env = rljax.make("EpidemicDiffusion-v0", discount=1)
        entries = on_the_diffusion(env)
        summary["diffusion"] = applications.summarize(entries)
        for entry in entries.values():
            paths = rljax.simulate(entry.policy, env, episodes=1000, seed=HELD_OUT)
            axes[2].plot(np.asarray(paths.states.value.infected).mean(0), **entry.style)
        axes[2].set(title="Diffusion, mean of 1,000", xlabel="t", ylabel="infected")
        axes[2].legend(frameon=False, fontsize=8)
    return summary, figure


if __name__ == "__main__":
    main(experiment)
