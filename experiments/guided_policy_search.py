"""Guided policy search on a pendulum swing-up: one small network against iLQR and MPC.

The agents know neither the dynamics nor the reward. From starts that they never met, their cost is
compared with that of iLQR in the true model, which gets the best of several guesses for each start.
An action's time is that of the policy alone, on the states of one episode, one after another.
"""

from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.benchmarks.timing import measure
from experiments.driver import Report, main
from rljax import control, models
from rljax.core.schedules import Exponential

LENGTH, STARTS, GUESSES, SEEDS, STEPS = 75, 100, 8, range(100, 105), 86_400
AGENT: Any = rljax.GuidedPolicySearch(
    model=models.MLPModel(hidden_sizes=(32, 32), updates=1000),
    termination=None,
    constraint="kl",
    num_envs=48,
    rollout_length=LENGTH,
    hidden_sizes=(32, 32),
    action_noise=Exponential(0.3, 0.1, STEPS),
    learning_rate=Exponential(1e-2, 1e-3, STEPS),
)
AGENTS = {
    "KL, global model": AGENT,
    "L2, global model": AGENT.replace(constraint="l2", max_distance=Exponential(0.3, 0.03, STEPS)),
    "KL, local models": AGENT.replace(model=models.LocalLinear(LENGTH), num_envs=12, samples=4),
}


@jax.jit
def least_costs(env: rljax.Env, starts: Any) -> jax.Array:
    guesses = 3 * jax.random.normal(jax.random.key(0), (GUESSES, LENGTH // 15, 1)).repeat(15, 1)
    problem = control.Problem.from_env(env)

    def best(start: Any) -> jax.Array:
        return jax.lax.map(lambda guess: control.ilqr(problem, start, guess).cost, guesses).min()

    return jax.lax.map(best, starts)


@jax.jit
def act_along(policy: Any, observations: jax.Array, states: Any) -> jax.Array:
    def act(memory: Any, seen: Any) -> Any:
        return policy.act(memory, jax.random.key(0), *seen)[::-1]

    return jax.lax.scan(act, policy.reset(jax.random.key(0)), (observations, states))[1]


def microseconds(policy: Any, paths: Any) -> float:
    episode = jax.tree.map(lambda x: x[0], (paths.observations, paths.states))
    return 1e6 * measure(lambda: act_along(policy, *episode), repeats=20).warm / LENGTH


def against_planners(env: rljax.Env, run: Any, paths: Any) -> dict[str, Any]:
    learned = AGENT.learned_model(run.state, env)
    planners = {
        "network": run.policy,
        "MPC, true model": control.MPC(env),
        "MPC, learned model": rljax.LearnedMPC(control.ilqr, horizon=30).planning_in(learned, env),
    }
    optimum = least_costs(env, jax.tree.map(lambda x: x[:, 0], paths.states))
    times = {name: microseconds(policy, paths) for name, policy in planners.items()}
    return {"ilqr_cost": float(optimum.mean()), "microseconds_per_action": times}


def experiment(quick: bool) -> Report:
    env = rljax.make("PendulumSwingUp-v0", discount=1, time_limit=LENGTH, start_spread=0.5)
    agents, seeds, steps = AGENTS, SEEDS, STEPS
    if quick:
        small: Any = {"model": models.MLPModel(hidden_sizes=(), updates=50), "hidden_sizes": ()}
        agent = AGENTS["L2, global model"].replace(**small, num_envs=1, search_steps=1)
        agents, seeds, steps = {"L2, global model": agent}, range(1), 2 * LENGTH

    figure, (curves, swings) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    runs, paths = {}, {}
    for name, agent in agents.items():
        runs[name] = [rljax.train(agent, env, steps=steps, seed=seed) for seed in seeds]
        paths[name] = [rljax.simulate(x.policy, env, episodes=STARTS, seed=1) for x in runs[name]]
        history = np.median([-run.history["episode_return"] for run in runs[name]], axis=0)
        curves.plot(runs[name][0].history["step"], history, label=name)
    costs = {name: [-float(x.returns.mean()) for x in some] for name, some in paths.items()}
    summary: dict[str, Any] = {"costs": costs}
    first = next(iter(agents))
    if not quick:
        summary |= against_planners(env, runs[first][0], paths[first][0])
        print(f"iLQR costs {summary['ilqr_cost']:.2f}. µs: {summary['microseconds_per_action']}")
        curves.axhline(summary["ilqr_cost"], color="gray", linestyle=":", label="iLQR, true model")
    for name, values in costs.items():
        print(f"{name}: median cost {np.median(values):.2f}, of {np.round(values, 2)}")

    curves.set(xlabel="real steps", ylabel="median cost while exploring")
    curves.legend()
    cosines = jnp.asarray(paths[first][0].observations[..., 0])
    swings.plot(cosines.T, "C0", alpha=0.15)
    swings.set(title=f"{first}, from unseen starts", xlabel="step", ylabel="height of the bob")
    return summary, figure


if __name__ == "__main__":
    main(experiment)
