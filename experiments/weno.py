"""WENO weights learned on 50 points, then used as a plain flux function on 50 and on 100."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import rljax
from experiments import applications
from experiments.applications import HELD_OUT, learner, per_cell
from experiments.driver import Report, main
from rljax.envs.numerics import burgers, steppers
from rljax.envs.pde import weno

END = 0.4


def weno5_with_fix(u: jax.Array) -> jax.Array:
    return weno.weno5_roe(u) + weno.entropy_fix(u)


BASELINES = {
    "WENO5-Roe": Partial(weno.weno5_roe),
    "WENO5-Roe, entropy fix": Partial(weno5_with_fix),
    "Godunov": Partial(weno.godunov),
}
TD3 = learner(
    rljax.TD3,
    4_000_000,
    1e-4,
    {"discount": 0.8},
    num_envs=200,
    batch_size=256,
    n_step=3,
    normalize_rewards=True,
    target_rate=0.02,
    warmup_steps=20_000,
    buffer_size=400_000,
    target_noise=0.05,
    exploration=rljax.GaussianNoise(0.3),
)
GRADIENTS = learner(
    rljax.AnalyticPolicyGradient, 100_000, 5e-3, {"discount": 1}, num_envs=4, rollout_length=30
)
LEARNERS = {"TD3": per_cell(TD3, learning_cells=25), "Through the solver": per_cell(GRADIENTS)}


@functools.partial(jax.jit, static_argnames=("cells", "count"))
def problems(cells: int, count: int, seed: int) -> tuple[jax.Array, jax.Array]:
    """The data and exact solutions of random waves, and last of a transonic rarefaction."""
    x = weno.grid(cells)

    def waves(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        data = functools.partial(weno.initial, weno.draw_waves(key))
        return data(x), burgers.exact_solution(data, x, END, period=1)

    data, exact = jax.lax.map(waves, jax.random.split(jax.random.key(seed), count))
    x += 1 / cells
    return jnp.vstack([data, jnp.sign(x)]), jnp.vstack([exact, jnp.clip(x / END, -1, 1)])


@jax.jit
def solve(method: Any, data: jax.Array) -> jax.Array:
    """An ordinary solver, which takes its fluxes from a function or from a policy."""
    is_learned, cells = hasattr(method, "act"), data.shape[1]
    fluxes = jax.vmap(
        rljax.as_function(method, weno.observe, weno.fluxes) if is_learned else method
    )

    def rate(u: jax.Array, t: Any) -> jax.Array:
        flux = fluxes(u)
        return (jnp.roll(flux, 1, axis=1) - flux) * cells / 2

    return steppers.integrate(steppers.ssp_rk3, rate, data, 0, END / (2 * cells), 2 * cells)


def measure(method: Any, grids: Any = (50, 100), count: int = 200, seed: int = HELD_OUT) -> Any:
    errors = {}
    for cells in grids:
        data, exact = map(np.asarray, problems(cells, count, seed))
        gaps = np.asarray(solve(method, data)) - exact
        errors[cells] = np.linalg.norm(gaps, axis=1) / np.linalg.norm(exact, axis=1)
    means = {f"relative L2 error, N = {cells}": x[:-1].mean() for cells, x in errors.items()}
    return means | {"transonic rarefaction": errors[grids[0]][-1]}


def experiment(quick: bool) -> Report:
    grids, count = ((12,), 1) if quick else ((50, 100), 200)
    env = rljax.make("BurgersWENO-v0", cells=grids[0])
    scored = functools.partial(measure, grids=grids, count=count)
    entries = applications.contest(env, scored, BASELINES, LEARNERS, quick)

    figure, axes = applications.panels(3)
    x, (data, exact) = np.asarray(weno.grid(grids[0])), problems(grids[0], count, HELD_OUT)
    for ax, row, title in zip(axes, (0, -1), ("Held-out waves", "Transonic fan"), strict=False):
        ax.plot(x, exact[row], "ko", markersize=3, label="Exact")
        for entry in entries.values():
            ax.plot(x, solve(entry.policy, data)[row], linewidth=1.2, **entry.style)
        ax.set(title=f"{title}, t = {END}", xlabel="x", ylabel="u")
    axes[0].set_xlim(-1, 0)
    applications.plot_measure(axes[2], entries, f"relative L2 error, N = {grids[-1]}")
    applications.add_legend(figure, axes[0])
    return applications.summarize(entries), figure


if __name__ == "__main__":
    main(experiment)
