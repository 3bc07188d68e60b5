"""Orders of convergence, conservation, and exact solutions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

from rljax.envs.numerics import (
    burgers,
    galerkin,
    gas,
    implicit,
    reconstructions,
    spectral,
    stencils,
    steppers,
)
from tests.deep.support import quick_jit

pytestmark = pytest.mark.usefixtures("x64")
close = np.testing.assert_allclose
RNG = np.random.default_rng(0)


def order(errors):
    """From the errors on two grids, the second twice as fine."""
    return np.log2(np.abs(errors[0]).max() / np.abs(errors[1]).max())


def test_reconstructions_have_their_orders():
    # Averages of exp over six cells around the interface at 0, where it is 1.
    widths = np.array([0.04, 0.02])
    cells = [(np.exp((i + 1) * widths) - np.exp(i * widths)) / widths for i in range(-3, 3)]
    limiters = reconstructions.minmod, reconstructions.van_leer, reconstructions.monotonized_central

    @quick_jit
    def values():
        second = [x for limiter in limiters for x in reconstructions.muscl(cells[1:5], limiter)]
        return [*second, *reconstructions.third_order_values(cells), reconstructions.weno5(cells)]

    close([order(np.array(x) - 1) for x in values()], [2] * 6 + [3] * 4 + [5], atol=0.15)


def test_reconstructions_make_no_new_extremum_at_a_jump():
    cells = stencils.neighbours(np.repeat([0.0, 1.0], 6), 2, 3, "outflow")
    values = quick_jit(reconstructions.weno5)(cells)
    close(values, cells[2], atol=1e-10)
    left, right = RNG.normal(size=(2, 100))
    for limiter in (reconstructions.van_leer, reconstructions.monotonized_central):
        slopes = np.array(quick_jit(limiter)(left, right))
        assert (slopes[left * right < 0] == 0).all()
        assert (np.abs(slopes) <= 2 * np.minimum(abs(left), abs(right))).all()


@pytest.mark.parametrize(
    ("stages", "stepper"),
    [(steppers.HEUN_STAGES, steppers.heun), (steppers.SSP_RK3_STAGES, steppers.ssp_rk3)],
)
def test_stages_taken_alone_make_up_the_stepper(stages, stepper):
    start, y, t, take = 1.0, 1.0, 0.0, quick_jit(steppers.take_stage, static_argnums=0)
    for count in range(2 * len(stages)):
        start, y, steps = map(float, take(stages, count, start, y, 0.1 * (t - y**2)))
        t = 0.1 * steps
    first = stepper(lambda y, t: t - y**2, 1.0, 0, 0.1)
    close([y, t], [stepper(lambda y, t: t - y**2, first, 0.1, 0.1), 0.2])


def test_burgers_solution_follows_characteristics_fans_and_shocks():
    x = np.linspace(-0.99, 0.99, 23)

    def wave(x):
        return 0.5 + jnp.sin(jnp.pi * x)

    def box(x):
        return jnp.where(jnp.abs(x) < 0.5, 1.0, -0.5)

    @quick_jit
    def solutions():
        smooth, start = jax.vmap(lambda t: burgers.exact_solution(wave, x, t, 2))(
            np.array([0.2, 0])
        )
        return (
            smooth - wave(x - 0.2 * smooth),
            start - wave(x),
            burgers.exact_solution(box, x, 0.4, 2),
        )

    implicit_equation, at_start, from_box = solutions()
    close([implicit_equation, at_start], 0, atol=1e-10)
    # The shock moves at the mean of its sides, from 0.5 to 0.6.
    close(from_box, np.where(x < 0.6, np.clip((x + 0.5) / 0.4, -0.5, 1), -0.5), atol=1e-10)


def test_godunovs_flux_is_the_extremum_between_the_states():
    left, right = RNG.normal(size=(2, 50))
    between = burgers.flux(np.linspace(left, right, 2001))
    expected = np.where(left < right, between.min(0), between.max(0))
    close(quick_jit(burgers.godunov)(left, right), expected, atol=1e-6)


# Tests 1, 2, 3 and 5 of Toro's book: the two states, and the pressure and velocity between them.
RIEMANN = np.array(
    [
        [1, 0, 1, 0.125, 0, 0.1, 0.30313, 0.92745],
        [1, -2, 0.4, 1, 2, 0.4, 0.001894, 0],
        [1, 0, 1000, 1, 0, 0.01, 460.894, 19.5975],
        [5.99924, 19.5975, 460.894, 5.99242, -6.19633, 46.0950, 1691.64, 8.68975],
    ]
)


def test_riemann_solutions_match_the_tables_and_conserve():
    @quick_jit
    @jax.vmap
    def solve(left, right):
        reach = 2 * (abs(left[1]) + gas.sound_speed(left, 1.4))
        speeds = reach * (np.arange(20_000) + 0.5 - 10_000) / 10_000
        mean = gas.conserved(gas.riemann_solution(left, right, speeds, 1.4), 1.4).mean(1)
        inflow = (gas.flux(left, 1.4) - gas.flux(right, 1.4)) / (2 * reach)
        before = (gas.conserved(left, 1.4) + gas.conserved(right, 1.4)) / 2
        return jnp.stack(gas.star_state(left, right, 1.4)), mean, before + inflow

    star, mean, expected = solve(RIEMANN[:, :3], RIEMANN[:, 3:6])
    close(star, RIEMANN[:, 6:], rtol=1e-4, atol=1e-9)
    close(mean, expected, rtol=2e-3, atol=1e-9)


def test_gas_fluxes_are_consistent_and_hllc_is_upwind_and_keeps_contacts():
    left = np.array([[1.0, 1, 1, 1], [0.3, 5, -5, 0], [2, 1, 1, 1]])
    right = np.array([[1.0, 2, 2, 3], [0.3, 6, -6, 0], [2, 3, 3, 1]])
    functions = (
        gas.hllc,
        gas.rusanov,
        lambda a, b, g: gas.flux(a, g),
        lambda a, b, g: gas.flux(b, g),
    )
    hllc, rusanov, of_left, of_right = np.array(
        quick_jit(lambda: [function(left, right, 1.4) for function in functions])()
    )
    close(hllc, np.where([True, True, False, True], of_left, of_right), atol=1e-12)
    close(rusanov[:, 0], of_left[:, 0])
    close(rusanov[0, 3], -np.sqrt(1.4))


def test_galerkin_converges_at_order_4_and_conserves():
    def errors(cells):
        x, viscosity, dt = 2 * np.pi * galerkin.points(3, cells), np.array([0, 0.01]), 2e-4

        def solve(viscosity):
            def rate(u, t):
                return galerkin.rate(u, lambda u: u, lambda a, b: a, viscosity, 1 / cells)

            u = steppers.integrate(steppers.rk4, rate, 1 + np.sin(x), 0, dt, 1000)
            decay = jnp.exp(-4 * np.pi**2 * viscosity * 0.2)
            return u - 1 - decay * np.sin(x - 0.4 * np.pi), galerkin.cell_means(u).mean()

        gaps, masses = quick_jit(jax.vmap(solve))(viscosity)
        close(masses, 1, atol=1e-13)
        return np.array(gaps)

    coarse, fine = errors(8), errors(16)
    assert order([coarse[0], fine[0]]) > 3.8
    # Central viscous fluxes lose one order at odd degrees.
    assert order([coarse[1], fine[1]]) > 2.8


def test_the_spectral_step_converges_to_cole_and_hopfs_solution():
    x, k, viscosity = np.arange(48) * np.pi / 24, np.arange(1, 30)[:, None], 0.4
    terms = 2 * special.iv(k, 1 / (2 * viscosity)) * np.exp(-viscosity * k**2)
    potential = special.iv(0, 1 / (2 * viscosity)) + (terms * np.cos(k * x)).sum(0)
    exact = 2 * viscosity * (k * terms * np.sin(k * x)).sum(0) / potential

    @quick_jit
    def solve(steps):
        def step(i, flow):
            return spectral.step(flow, 0 * flow.modes, viscosity, 1 / steps, i == 0)

        start = spectral.at_rest(48)._replace(modes=spectral.to_modes(np.sin(x)))
        return spectral.to_grid(jax.lax.fori_loop(0, steps, step, start).modes)

    assert order([solve(steps) - exact for steps in (200, 400)]) == pytest.approx(2, abs=0.1)


def test_advection_without_aliasing_conserves_energy():
    modes = np.pad(RNG.normal(size=7) + 1j * RNG.normal(size=7), 1)
    rate = np.array(quick_jit(spectral.advection)(modes))
    assert abs(rate).max() > 1
    close(np.vdot(modes, rate).real, 0, atol=1e-12)


def test_newton_finds_the_root_and_its_gradient():
    source = RNG.normal(size=5)

    def residual(left, middle, right, scale):
        return 3 * middle + middle**3 - left - right / 2 - scale * source

    def by_scipy(scale):
        equations = lambda u: residual(np.roll(u, 1), u, np.roll(u, -1), scale)  # noqa: E731
        return optimize.root(equations, np.zeros(5), tol=1e-14).x

    @quick_jit
    def solve(guess, tolerance):
        def root(scale):
            found = implicit.newton(lambda *x: residual(*x, scale), guess, tolerance)
            return found.solution, found

        return jax.jacrev(root, has_aux=True)(1.0)

    gradient, found = solve(np.zeros(5), 1e-13)
    close(found.solution, by_scipy(1), atol=1e-12)
    close(gradient, (by_scipy(1 + 1e-5) - by_scipy(1 - 1e-5)) / 2e-5, atol=1e-7)
    # The error squares: 1e-4, 1e-8, 1e-16.
    assert solve(by_scipy(1) + 1e-4, 1e-13)[1].solves == 2
    assert found.converged
    assert not solve(np.zeros(5), -1.0)[1].converged
