"""A dosing schedule by Pontryagin's principle, iLQR, DQN and DDPG, on patients who differ."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import fading, learner
from experiments.driver import Report, main
from rljax import control
from rljax.core.schedules import Linear
from rljax.envs import chemotherapy

SPREAD, LEVELS, STEPS = 0.03, 5, 400_000
SHARED: dict[str, Any] = {"num_envs": 8, "normalize_observations": True, "normalize_rewards": True}
LEARNERS = {
    "DQN": learner(
        rljax.DQN,
        STEPS,
        2e-3,
        {"levels": LEVELS},
        n_step=3,
        target_period=1000,
        # A cure takes weeks of high doses, which independent draws never give.
        noise_correlation=Linear(0.9, 0, STEPS / 2),
        exploration=rljax.EpsilonGreedy(Linear(1, 0.05, STEPS / 4)),
        **SHARED,
    ),
    "DDPG": learner(
        rljax.DDPG,
        STEPS,
        5e-4,
        n_step=5,
        critic_learning_rate=fading(3e-3, STEPS),
        target_rate=0.02,
        exploration=rljax.OrnsteinUhlenbeckNoise(Linear(0.8, 0.3, STEPS)),
        **SHARED,
    ),
    "Through the solver": learner(
        rljax.AnalyticPolicyGradient, STEPS, 1e-2, rollout_length=60, **SHARED
    ),
}


def dynamics(x: jax.Array, u: jax.Array, t: Any, params: Any) -> jax.Array:
    return chemotherapy.next_day(x, u[0], params.growth)


def smoothed_cost(x: jax.Array, u: jax.Array, t: Any, params: Any) -> jax.Array:
    def ramp(gap: jax.Array) -> jax.Array:
        return params.width * jax.nn.softplus(gap / params.width)

    return chemotherapy.daily_cost(dynamics(x, u, t, params), u[0], params, ramp)


def open_loop(planner: Any, env: rljax.Env) -> Any:
    """The nominal patient's doses, from full ones. The cost's kink is sharpened by stages."""
    doses = jnp.ones((env.time_limit, 1))
    for width in (1e-2, 1e-3, 1e-4):
        params = env.params.replace(width=width)
        problem = control.Problem(dynamics, smoothed_cost, params=params, bounds=(0, 1))
        doses = planner(problem, chemotherapy.START, doses, throw=False).controls
    return Partial(on_schedule, doses)


def on_schedule(doses: jax.Array, observation: jax.Array) -> jax.Array:
    return doses[jnp.round(observation[-1] * len(doses)).astype(int)]


def while_above(size: Any, observation: jax.Array) -> jax.Array:
    return (observation[1:2] > size).astype(float)


def suited(env: rljax.Env, policy: Any) -> rljax.Env:
    is_discrete = isinstance(getattr(policy, "action_space", None), rljax.Discrete)
    return env.replace(levels=LEVELS) if is_discrete else env


def measure(policy: Any, env: rljax.Env) -> dict[str, Any]:
    cost, env = functools.partial(applications.cost, policy, episodes=1000), suited(env, policy)
    return {
        "nominal patient": cost(env.replace(spread=0)),
        "growth within 3%": cost(env),
        "growth 1.55": cost(env.replace(spread=0, growth=1.55)),
    }


def experiment(quick: bool) -> Report:
    env = rljax.make("Chemotherapy-v0", discount=1, spread=SPREAD)
    baselines = {"Dose while T > 0.12": Partial(while_above, 0.12)}
    if not quick:
        baselines["Pontryagin"] = open_loop(control.pontryagin, env)
        baselines["iLQR"] = open_loop(control.ilqr, env)
        baselines["Full dose"] = Partial(while_above, -1.0)
        baselines["No dose"] = Partial(while_above, 2.0)
    scored = functools.partial(measure, env=env)
    entries = applications.contest(env, scored, baselines, LEARNERS, quick)

    figure, axes = applications.panels(3)
    days = np.arange(1, env.time_limit + 1)
    for name, entry in entries.items():
        if name not in ("Full dose", "No dose", "Pontryagin"):
            patient = suited(env, entry.policy).replace(spread=0)
            nominal, worse = (
                jax.device_get(rljax.simulate(entry.policy, patient.replace(growth=x)).info)
                for x in (1.5, 1.5 * (1 + SPREAD))
            )
            axes[0].plot(days, nominal["dose"][0], drawstyle="steps-pre", **entry.style)
            axes[1].plot(days, nominal["solution"][0, :, 1], **entry.style)
            axes[2].plot(days, worse["solution"][0, :, 1], **entry.style)
    axes[0].set(title="Nominal patient", xlabel="day", ylabel="dose")
    axes[1].set(title="Nominal patient", xlabel="day", ylabel="tumour")
    axes[2].set(title="Growth 3% faster", xlabel="day", ylabel="tumour")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
