"""Cooling a plate with an actuator at every point: DDPG with and without descriptors, and LQR."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, Learning, fading, learner
from experiments.driver import Report, main
from rljax import control
from rljax.envs.pde import heat

STEPS, EPISODES = 90_000, 500
SIDES, NOISE = (16, 8), 0.3


def after_the_critic(rate: Any, steps: jax.Array) -> jax.Array:
    """An actor that follows an untrained critic runs to its bounds, and stays there."""
    return (steps > STEPS / 9) * fading(1, STEPS)(steps) * rate


def ddpg(rate: float, critic_rate: float, hidden_sizes: tuple[int, ...]) -> Learning:
    return learner(
        rljax.DDPG,
        STEPS,
        rate,
        num_envs=8,
        batch_size=64,
        hidden_sizes=hidden_sizes,
        # A regulator's values are quadratic.
        critic_network=rljax.MLP((32,), jnp.square),
        learning_rate=Partial(after_the_critic, rate),
        critic_learning_rate=fading(critic_rate, STEPS),
        normalize_rewards=True,
        target_rate=0.05,
        # A few uniform actions show the critic what effort costs.
        warmup_steps=64,
        buffer_size=30_000,
        exploration=rljax.ParameterNoise(0.04, adaptation=1.03),
    )


def described(method: Learning, side: int) -> Learning:
    points = heat.points(side)
    return method._replace(algo=rljax.with_actuators(method.algo, points, sensors=points))


@jax.jit
def open_loop(env: rljax.Env, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The fields and the optimal sources, over the first half of 16 episodes."""
    problem, guess = control.Problem.from_env(env), jnp.zeros((40, *env.action_space.shape))

    def plan(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        plan = control.shooting(problem, env.reset(key)[1], guess, tol=1e-6, max_iterations=30)
        return problem.env_states(plan.states).value[:20], plan.controls[:20]

    return jax.tree.map(jnp.concatenate, jax.lax.map(plan, jax.random.split(key, 16)))


def cloned(env: rljax.Env, seed: int) -> Any:
    """The linear feedback law that best fits open-loop solutions."""
    fields, sources = map(np.asarray, open_loop(env, jax.random.key(seed)))
    return Partial(linear, np.linalg.lstsq(fields, sources, rcond=1e-3)[0].T)


def linear(gains: Any, u: jax.Array) -> jax.Array:
    return gains @ u


def compare(side: int, quick: bool) -> tuple[dict[str, applications.Entry], Any]:
    env, identity = rljax.make("HeatControl-v0", side=side), np.eye(side**2)
    baselines: dict[str, Any] = {"a = -0.55 u": Partial(linear, -0.55 * identity)}
    learners = {"DDPG with descriptors": described(ddpg(3e-3, 5e-3, ()), side)}
    if not quick:
        baselines["LQR"] = heat.Regulator.of(env)
        baselines["No control"] = Partial(linear, 0 * identity)
    if side == 16:
        baselines["Cloned"] = [cloned(env.replace(discount=1), x) for x in applications.SEEDS]
        exact = {"num_envs": 4, "rollout_length": 40, "hidden_sizes": ()}
        gradients = learner(rljax.AnalyticPolicyGradient, 40_000, 0.05, {"discount": 1}, **exact)
        learners["Through the solver"] = described(gradients, side)
        learners["Plain DDPG"] = ddpg(3e-6, 5e-4, (32,))

    def measure(policy: Any) -> dict[str, Any]:
        return {
            name: applications.cost(policy, env.replace(noise=noise), EPISODES)
            for name, noise in (("cost", 0), (f"cost with noise {NOISE}", NOISE))
        }

    return applications.contest(env, measure, baselines, learners, quick), env


def experiment(quick: bool) -> Report:
    results = {f"{side} × {side}": compare(side, quick) for side in ([2] if quick else SIDES)}
    entries, env = next(iter(results.values()))

    figure, axes = applications.panels(4)
    side, run = env.gymnax_env.side, functools.partial(rljax.simulate, env=env, seed=HELD_OUT)
    learned = run(entries["DDPG with descriptors"].policy)
    fields = {"Held-out u, t = 0": learned.observations, "Learned source": learned.actions}
    for ax, (title, values) in zip(axes, fields.items(), strict=False):
        field = np.asarray(values)[0, 0].reshape(side, side).T
        colours = {"cmap": "RdBu_r", "vmin": -np.abs(field).max(), "vmax": np.abs(field).max()}
        figure.colorbar(ax.imshow(field, origin="lower", extent=(0, 1, 0, 1), **colours), ax=ax)
        ax.set(title=title, xlabel="x", ylabel="y")
    for entry in entries.values():
        source = np.asarray(run(entry.policy).actions)[0, 0].reshape(side, side)[:, side // 2]
        axes[2].plot(np.arange(1, side + 1) / (side + 1), source, **entry.style)
    axes[2].set(title="Sources along the middle", xlabel="x", ylabel="a")
    applications.plot_measure(axes[3], entries, "cost")
    applications.add_legend(figure, axes[2])
    return {name: applications.summarize(x) for name, (x, _) in results.items()}, figure


if __name__ == "__main__":
    main(experiment)
