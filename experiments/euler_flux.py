"""A flux for gas dynamics, learned on random Riemann problems and tested on Sod's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, Learning, learner, per_cell
from experiments.driver import Report, main
from rljax.core.schedules import Linear
from rljax.envs.numerics import gas, reconstructions, steppers
from rljax.envs.pde import euler_flux

GAMMA, END, STEPS = 1.4, 0.2, 1_500_000


def classical(flux: Any, slopes: Any, q: jax.Array) -> jax.Array:
    def limiter(left: jax.Array, right: jax.Array) -> jax.Array:
        steep = reconstructions.monotonized_central(left, right)
        return slopes[0] * reconstructions.minmod(left, right) + slopes[1] * steep

    return flux(*reconstructions.muscl(euler_flux.stencils(q), limiter), GAMMA)


BASELINES = {
    "HLLC": Partial(classical, Partial(gas.hllc), (0.0, 0.0)),
    "Rusanov": Partial(classical, Partial(gas.rusanov), (0.0, 0.0)),
    "Rusanov, minmod": Partial(classical, Partial(gas.rusanov), (1.0, 0.0)),
    "HLLC, minmod": Partial(classical, Partial(gas.hllc), (1.0, 0.0)),
    "HLLC, MC": Partial(classical, Partial(gas.hllc), (0.0, 1.0)),
}


def examples(env: rljax.Env, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Interfaces that are not at rest, from training problems, labelled by classical schemes."""
    paths = rljax.simulate(applications.constant(env, 1), env, episodes=episodes)
    actions = np.asarray(
        jax.jit(jax.vmap(jax.vmap(euler_flux.classical_action)))(paths.states.value.q)
    )
    seen = np.asarray(paths.observations)
    is_active = np.linalg.norm(seen[..., :9], axis=-1) > 0.5
    return seen[is_active], actions[is_active]


def learners(env: rljax.Env, quick: bool) -> dict[str, Learning]:
    ppo = learner(
        rljax.PPO,
        STEPS,
        3e-3,
        {"discount": 0.8},
        num_envs=404,
        rollout_length=20,
        batch_size=1024,
        epochs=2,
        critic_epochs=1,
        initial_std=0.3,
    )
    taught: Any = rljax.WithExamples(ppo.algo, *examples(env, 1 if quick else 8))

    def mixture(weight: float) -> Learning:
        return ppo._replace(algo=taught.replace(weight=Linear(weight, 0, STEPS / 2)))

    methods = {
        "PPO with examples": mixture(1),
        "PPO": mixture(0),
        "Through the solver": learner(
            rljax.AnalyticPolicyGradient,
            60_000,
            5e-3,
            {"discount": 1},
            num_envs=4,
            rollout_length=20,
        ),
    }
    return {name: per_cell(method) for name, method in methods.items()}


@functools.partial(jax.jit, static_argnames=("cells", "count"))
def problems(cells: int, count: int, seed: int) -> tuple[jax.Array, jax.Array]:
    """The data and the exact cell averages of Sod's problem, and then of random ones."""
    drawn = jax.vmap(euler_flux.draw_sides)(jax.random.split(jax.random.key(seed), count))
    sides = jnp.vstack([jnp.array([euler_flux.SOD]), drawn])
    averages = jax.vmap(
        lambda t: jax.lax.map(lambda x: euler_flux.cell_averages(x, t, cells), sides)
    )
    return tuple(averages(jnp.array([0, END])))


@jax.jit
def solve(method: Any, data: jax.Array) -> jax.Array:
    """An ordinary solver, which takes its fluxes from a function or from a policy."""
    if hasattr(method, "act"):
        method = rljax.as_function(method, euler_flux.observe, euler_flux.fluxes)
    cells = data.shape[-1]

    def rate(q: jax.Array, t: Any) -> jax.Array:
        return -cells * jnp.diff(jax.vmap(method)(q))

    return steppers.integrate(steppers.heun, rate, data, 0, END / cells, cells)


def measure(method: Any, data: Any, exact: Any) -> dict[str, Any]:
    errors = np.abs(np.asarray(solve(method, data)) - exact)[:, 0].mean(1)
    return {"L1 density error, Sod": errors[0], "50 random problems": errors[1:].mean()}


def experiment(quick: bool) -> Report:
    cells = 4 if quick else 100
    env = rljax.make("EulerFlux-v0", cells=cells)
    data, exact = map(np.asarray, problems(cells, 50, HELD_OUT))
    scored = functools.partial(measure, data=data, exact=exact)
    entries = applications.contest(env, scored, BASELINES, learners(env, quick), quick)

    figure, axes = applications.panels(3)
    x = (np.arange(cells) + 0.5) / cells
    for ax, title in zip(axes, ("Sod's problem, t = 0.2", "Its contact and shock"), strict=False):
        ax.plot(x, exact[0, 0], "k", linewidth=0.7, label="Exact")
        for name, entry in entries.items():
            if "Rusanov" not in name:
                ax.plot(x, solve(entry.policy, data)[0, 0], linewidth=1.2, **entry.style)
        ax.set(title=title, xlabel="x", ylabel="density")
    axes[1].set(xlim=(0.58, 0.92), ylim=(0.1, 0.46))
    applications.plot_measure(axes[2], entries, "L1 density error, Sod")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
