import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.stats import multivariate_normal

import rljax
from rljax.control import LinearQuadratic, gaussian_policy, ilqr, infinite_horizon_lqr, lqr
from rljax.control.matrices import box_minimum


def random_system(n, m, horizon=(), seed=0, affine=True):
    normal = np.random.default_rng(seed).normal
    root = normal(size=(*horizon, n + m, n + m))
    cost = root @ root.mT + np.eye(n + m)
    terms = {"q": n, "r": m, "c": n} if affine else {}
    return LinearQuadratic(
        A=normal(size=(*horizon, n, n)) * 1.2 / n**0.5,
        B=normal(size=(*horizon, n, m)),
        Q=cost[..., :n, :n],
        R=cost[..., n:, n:],
        N=cost[..., :n, n:],
        final_Q=np.eye(n),
        final_q=normal(size=n),
        **{name: normal(size=(*horizon, size)) for name, size in terms.items()},
    )


def dense_optimum(system, x0, horizon):
    """Write every state as an affine map of all the controls, and solve one linear system."""
    s, m = jax.device_get(system), system.B.shape[-1]
    one = np.eye(horizon * m + 1)[-1]
    x, form = np.outer(x0, one), 0
    for t in range(horizon):
        u = np.eye(horizon * m + 1)[t * m : (t + 1) * m]
        form += x.T @ s.Q[t] @ x / 2 + u.T @ s.R[t] @ u / 2 + x.T @ s.N[t] @ u
        form += np.outer(s.q[t] @ x + s.r[t] @ u, one)
        x = s.A[t] @ x + s.B[t] @ u + np.outer(s.c[t], one)
    form += x.T @ s.final_Q @ x / 2 + np.outer(s.final_q @ x, one)
    form = form + form.T
    best = np.append(np.linalg.solve(form[:-1, :-1], -form[:-1, -1]), 1)
    return best[:-1].reshape(horizon, m), best @ form @ best / 2


@pytest.mark.parametrize(("n", "m", "horizon"), [(1, 1, 1), (3, 2, 6), (10, 5, 3)])
def test_lqr_and_one_step_of_ilqr_match_a_dense_solve(n, m, horizon, x64):
    system, x0 = random_system(n, m, (horizon,)), np.ones(n)
    controls, cost = dense_optimum(system, x0, horizon)
    law, plan = lqr(system), ilqr(system.problem(), x0, np.zeros((horizon, m)))
    assert plan.iterations == 1
    np.testing.assert_allclose([law.cost(x0), plan.cost], cost, rtol=1e-10)
    np.testing.assert_allclose(plan.controls, controls, atol=1e-10)
    ours, theirs = gaussian_policy(law), gaussian_policy(plan)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-9), ours, theirs)


def test_the_infinite_horizon_matches_scipy(precision):
    for seed, discount in itertools.product(range(4), (1, 0.8)):
        system = random_system(4, 2, seed=seed, affine=False)
        s, root = jax.tree.map(np.float64, system), discount**0.5
        P = solve_discrete_are(root * s.A, root * s.B, s.Q, s.R, s=s.N)
        gain = -np.linalg.solve(
            s.R + discount * s.B.T @ P @ s.B, discount * s.B.T @ P @ s.A + s.N.T
        )
        law, tol = infinite_horizon_lqr(system, discount), 1e-11 if precision else 1e-4
        np.testing.assert_allclose(law.P, P, atol=tol * abs(P).max())
        np.testing.assert_allclose(law.gains, gain, atol=tol)


def test_both_regulators_are_differentiable(x64):
    def costs(a):
        system = LinearQuadratic(A=a[None, None], B=[[1]], Q=[[1]], R=[[1]])
        return jnp.stack([infinite_horizon_lqr(system).P[0, 0], lqr(system, 60).P[0, 0, 0]])

    # P = (a² + sqrt(a⁴ + 4)) / 2.
    np.testing.assert_allclose(jax.jit(jax.jacrev(costs))(2.0), 2 + 8 / 20**0.5, rtol=1e-10)


def test_a_cost_with_no_minimum_is_flagged():
    for a in (1, 2):
        with pytest.raises(rljax.ConvergenceError, match="beyond the controls"):
            infinite_horizon_lqr(LinearQuadratic(A=[[a]], B=[[0]], Q=[[1]], R=[[1]]))
    concave = LinearQuadratic(A=[[1]], B=[[1]], Q=[[1]], R=[[-1]])
    assert not lqr(concave, 2, throw=False).converged
    with pytest.raises(ValueError, match=r"R has shape \(2, 2\)"):
        concave.replace(R=np.eye(2))
    with pytest.raises(ValueError, match="must be 0 for ever"):
        infinite_horizon_lqr(concave.replace(c=[1]))


def test_the_gaussian_policy_has_the_inverse_curvature_as_covariance():
    law = lqr(random_system(3, 2), 4)
    policy, x = gaussian_policy(law, temperature=2), jnp.ones(3)
    exact = multivariate_normal(
        law.gains[1] @ x + law.offsets[1], 2 * np.linalg.inv(law.curvatures[1])
    )
    keys = jax.random.split(jax.random.key(0), 20_000)
    draws = jax.jit(jax.vmap(lambda key: policy.act(1, key, x, None, greedy=False)[0]))(keys)
    np.testing.assert_allclose(np.cov(draws.T), exact.cov, atol=0.04 * exact.cov.max())
    np.testing.assert_allclose(draws.mean(0), exact.mean, atol=0.02)
    assert policy.log_prob(draws[0], x, 1) == pytest.approx(exact.logpdf(draws[0]), rel=1e-4)


@pytest.mark.parametrize("size", [1, 4, 6])
def test_box_minima_meet_the_optimality_conditions(size, x64):
    random = np.random.default_rng(size)
    root, gradient = random.normal(size=(500, size, size)), 2 * random.normal(size=(500, size))
    hessian = root @ root.mT + 0.01 * np.eye(size)
    low, high = (sign * random.choice([0, 0.3, 1, np.inf], (500, size)) for sign in (-1, 1))
    point = np.asarray(jax.jit(jax.vmap(box_minimum))(hessian, gradient, low, high).point)
    slope = gradient + np.einsum("bij,bj->bi", hessian, point)
    np.testing.assert_allclose(np.clip(point - slope, low, high), point, atol=1e-9)
