import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

import rljax
from experiments.benchmarks.peers.control_tasks import pendulum, unicycle
from rljax import control
from rljax.control import Problem, ilqr

PENDULUM, UNICYCLE = Problem(*pendulum()[:3], np.array([9.81, 0.1])), Problem(*unicycle()[:3])
BOUNDED = UNICYCLE.replace(bounds=(-2, 2))


@pytest.mark.parametrize(
    ("problem", "x0", "m", "optimum"),
    [
        (PENDULUM, [np.pi, 0], 1, 130.383313134),
        (UNICYCLE, [-1, -1, 1], 2, 250.0393199732),
        (BOUNDED, [-1, -1, 1], 2, 509.6496207074),
    ],
)
def test_ilqr_reaches_known_optima(problem, x0, m, optimum, precision, no_compilation):
    plan = ilqr(problem, x0, np.zeros((100, m)))
    assert float(plan.cost) == pytest.approx(optimum, rel=1e-11 if precision else 1e-5)
    with no_compilation():
        for start in x0 + np.random.default_rng(0).normal(size=(30, len(x0))):
            assert ilqr(problem, start, np.zeros((100, m))).converged


def test_a_small_problem_is_one_kernel_and_members_of_a_batch_match_lone_solves(x64):
    def solve(x0):
        return ilqr(BOUNDED, x0, np.zeros((100, 2)))

    starts = np.array([[-1.0, -1, 1], [0.5, 0, 2], [0, 0, 0]])
    lowered = jax.jit(jax.vmap(solve)).lower(starts)
    assert "xla_cpu_small_call" in lowered.as_text()
    batch = lowered.compile()(starts)
    for i, lone in enumerate(map(solve, starts)):
        np.testing.assert_allclose(batch.controls[i], lone.controls, atol=1e-8)
        assert ilqr(BOUNDED, starts[i], lone.controls).iterations == 0
    assert ilqr(BOUNDED, starts[2] + 1e-3, lone).iterations <= 2
    assert abs(batch.controls).max() == 2


def test_a_cost_that_is_not_convex_never_rises():
    problem = Problem(
        lambda x, u, t, p: x + u, lambda x, u, t, p: (x**2 + 4 * x * u + u**2) / 2, bounds=(-1, 1)
    )
    guess = np.random.default_rng(0).uniform(-1, 1, (10, 1))
    plans = [ilqr(problem, [0.3], guess, max_iterations=i, throw=False) for i in range(99)]
    assert np.diff([plan.cost for plan in plans]).max() <= 1e-5
    assert all(abs(np.asarray(plan.controls)).max() <= 1 for plan in plans)
    assert plans[-1].converged and not plans[1].converged
    u = plans[-1].controls
    slope = jax.grad(lambda u: problem.rollout([0.3], u)[1])(u)
    np.testing.assert_allclose(jnp.clip(u - slope, -1, 1), u, atol=1e-3)


def test_ilqr_recovers_from_plans_that_saturate_unstable_dynamics():
    for limit, seed in itertools.product((20, 10, 3), range(3)):
        env = rljax.make("CartPoleSwingUp-v0", discount=1, max_force=limit, method="heun")
        problem = Problem.from_env(env)
        plan = ilqr(problem, env.reset(seed)[1], np.zeros((120, 1)))
        assert plan.converged and np.cos(problem.env_states(plan.states).value[-1, 1]) > 0.99


def test_convergence_is_not_claimed_because_the_cost_is_huge():
    system = control.LinearQuadratic(A=[[1.5]], B=[[1]], Q=[[1]], R=[[1]])
    plan = ilqr(system.problem(), [1], np.zeros((60, 1)))
    assert plan.cost == pytest.approx(float(control.lqr(system, 60).cost([1])), rel=1e-5)
    bottomless = system.replace(A=[[1]], Q=[[-2]], R=[[0]]).problem()
    assert not ilqr(bottomless, [1], np.zeros((60, 1)), throw=False).converged


def swing(theta):
    """A plan in which the dynamics and the final cost close over their parameters."""

    def dynamics(x, u, t, params):
        push = u[0] * jnp.cos(x[0] / 2) + u[1] * (1 + 0.2 * u[0])
        return x + 0.2 * jnp.stack([x[1], theta["gravity"] * jnp.sin(x[0]) + push])

    def cost(x, u, t, params):
        return jnp.sum(x**2) + params * jnp.sum(u**2) + 0.1 * x[0] * u[1] * jnp.cos(t)

    def final_cost(x, params):
        return theta["final"] * jnp.sum(x**2)

    problem = Problem(dynamics, cost, final_cost, theta["effort"], (theta["low"], theta["high"]))
    return ilqr(problem, theta["x0"], jnp.zeros((12, 2)), tol=1e-12)


THETA = {
    "gravity": 1.0,
    "final": 3.0,
    "effort": 0.3,
    "low": np.array([-0.7, -1.0]),
    "high": np.array([-0.3, 0.5]),
    "x0": np.array([0.9, 0.2]),
}


def test_derivatives_match_finite_differences_at_active_limits(x64):
    flat, unflatten = ravel_pytree(THETA)

    @jax.jit
    def outputs(flat):
        plan = swing(unflatten(flat))
        return ravel_pytree((plan.controls, plan.states, plan.cost, plan.gains))[0]

    controls = outputs(flat)[:24].reshape(12, 2)
    assert np.any(controls == THETA["low"]) and np.any(controls == THETA["high"])
    steps = 1e-5 * np.eye(len(flat))
    differences = np.array([outputs(flat + h) - outputs(flat - h) for h in steps]).T / 2e-5
    np.testing.assert_allclose(
        jax.jit(jax.jacrev(outputs))(flat), differences, atol=1e-6, rtol=1e-6
    )
    # The first gain is the derivative of the first control in x0, which comes last.
    np.testing.assert_allclose(outputs(flat)[51:55], differences[:2, -2:].ravel(), atol=1e-6)


def test_first_and_second_derivatives_in_closed_form(x64):
    def control_for(gain):  # Minimises u² + (1 + gain u)², so u = -gain / (1 + gain²).
        problem = Problem(
            lambda x, u, t, p: x + gain * u, lambda x, u, t, p: u @ u, lambda x, p: x @ x
        )
        return ilqr(problem, [1], [[0]]).controls[0, 0]

    assert jax.grad(control_for)(2.0) == pytest.approx(3 / 25)
    assert jax.jit(jax.hessian(control_for))(2.0) == pytest.approx(-4 / 125)


def test_the_gradient_through_unstable_dynamics_over_a_long_horizon():
    def first_control(x0):
        return ilqr(PENDULUM, x0, jnp.zeros((200, 1))).controls[0, 0]

    x0 = jnp.array([np.pi, 0])
    gain = ilqr(PENDULUM, x0, jnp.zeros((200, 1))).gains[0, 0]
    np.testing.assert_allclose(jax.grad(first_control)(x0), gain, rtol=1e-3)


@pytest.fixture(scope="module")
def reference():
    with jax.enable_x64():
        objective = jax.jit(
            jax.value_and_grad(lambda u: BOUNDED.rollout(START, u.reshape(5, 2))[1])
        )
        return minimize(objective, np.zeros(10), jac=True, bounds=[(-2, 2)] * 10, tol=1e-14).fun


START = [-0.5, -0.1, 0.3]


@pytest.mark.parametrize(
    ("planner", "options", "error"),
    [
        (control.ilqr, {"second_order": False}, 1e-5),
        (control.shooting, {}, 1e-4),
        (control.pontryagin, {}, 1e-4),
        (control.random_shooting, {}, 0.3),
        (control.cem, {}, 0.01),
        (control.mppi, {}, 0.02),
        (control.evolution_strategy, {}, 1e-3),
    ],
)
def test_every_planner_nears_the_optimum_of_scipy(planner, options, error, reference):
    plan = planner(BOUNDED, START, np.zeros((5, 2), int), **options)
    assert plan.converged and abs(plan.controls).max() <= 2
    assert -1e-5 < plan.cost / reference - 1 < error
    states, cost = BOUNDED.rollout(START, plan.controls)
    np.testing.assert_allclose(plan.states, states, atol=1e-5)
    assert plan.cost == pytest.approx(float(cost), rel=1e-5)


def test_pontryagin_finds_a_bang_bang_control():
    problem = Problem(lambda x, u, t, p: x + u, lambda x, u, t, p: 2.5 * u - x, bounds=(0, 1))
    controls = control.pontryagin(problem, [0], np.zeros((6, 1))).controls
    assert controls.ravel().tolist() == [1, 1, 1, 0, 0, 0]


def test_evolution_ignores_points_that_fail():
    def objective(x):
        return jnp.where(x[0] < 0, jnp.nan, jnp.sum((x - jnp.arange(1, 6)) ** 2))

    found = control.evolve(objective, 0, np.zeros(5), iterations=200)
    np.testing.assert_allclose(found.search.mean, np.arange(1, 6), atol=1e-3)


def test_failures_name_their_cause(x64):
    x0, guess = [np.pi, 0], np.zeros((100, 1))
    with pytest.raises(rljax.ConvergenceError, match="max_iterations=2"):
        ilqr(PENDULUM, x0, guess, max_iterations=2)
    with pytest.raises(rljax.ConvergenceError, match="the cost is nan"):
        ilqr(PENDULUM.replace(params=np.array([np.nan, 1])), x0, guess)
    kinked = Problem(lambda x, u, t, p: x, lambda x, u, t, p: abs(u - x) + 0.3 * u)
    with pytest.raises(rljax.ConvergenceError, match="did not converge"):
        jax.grad(lambda x0: ilqr(kinked, x0, [[0]]).cost)(jnp.array([0.37]))


def test_bad_input_is_refused():
    for changes, message in [
        ({"controls": np.zeros(5)}, r"\[horizon, controls\]"),
        ({"x0": [0, np.nan, 0]}, r"x0\[1\] is nan"),
        ({"tol": 1e-10}, "jax_enable_x64"),
        ({"problem": UNICYCLE.replace(bounds=([0, 0, 0], None))}, "do not fit"),
        ({"problem": UNICYCLE.replace(cost=lambda x, u, t, p: u)}, "cost must return one number"),
    ]:
        with pytest.raises(ValueError, match=message):
            ilqr(**{"problem": UNICYCLE, "x0": START, "controls": np.zeros((5, 2))} | changes)
    with pytest.raises(ValueError, match="must not exceed"):
        UNICYCLE.replace(bounds=(1, -1))
