import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import rljax
from rljax.core.networks import MLP, Actor
from rljax.core.trust_region import fisher_product, line_search, natural_step


@pytest.mark.parametrize("space", [rljax.Discrete(3), rljax.Box([2, -100], [6, 100])])
def test_product_and_step_match_the_explicit_hessian(space, x64):
    rng, actor = np.random.default_rng(0), Actor(MLP((4,)))
    inputs, mask = rng.normal(size=(9, 2)), np.arange(3) != rng.integers(5, size=(9, 1))
    start, unravel = ravel_pytree(jax.jit(actor.init)(jax.random.key(0), inputs, space))
    weights, gradient = rng.normal(size=(2, len(start)))

    def distribution(flat):
        return actor.apply(unravel(flat), inputs, space, mask)

    old = distribution(weights)
    hessian = jax.jit(jax.hessian(lambda flat: old.kl(distribution(flat)).mean()))(weights)

    @jax.jit
    def ours(weights):
        product = fisher_product(distribution, weights)
        step = natural_step(product, gradient, 0.01, cg_iterations=200, cg_damping=0.1)
        return product(gradient), step

    product, step = ours(weights)
    np.testing.assert_allclose(product, hessian @ gradient, atol=1e-10)
    direction = np.linalg.solve(hessian + 0.1 * np.eye(len(weights)), gradient)
    np.testing.assert_allclose(step, np.sqrt(0.02 / (direction @ gradient)) * direction, atol=1e-6)


@pytest.mark.parametrize(
    ("curvature", "gradient", "expected"),
    [([2, 8], [2, 8], 0.1), ([2, 8], [0, 0], 0), ([-2, -8], [2, 8], 0), ([0, 0], [2, 8], 0)],
)
def test_step_by_hand(curvature, gradient, expected):
    curvature, gradient = jnp.array(curvature, float), jnp.array(gradient, float)
    step = natural_step(lambda v: curvature * v, gradient, 0.05, cg_iterations=5, cg_damping=0)
    np.testing.assert_allclose(step, [expected] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("objective", "step", "fraction"),
    [
        (lambda x: (x, x**2), 1.0, 0.25),
        (lambda x: (x * (0.2 - x), 0 * x), 1.0, 0.125),
        (lambda x: (-x, 0 * x), 1.0, 0),
        (lambda x: (x, x + 1), 1.0, 0),
        (lambda x: (jnp.where(x > 0, jnp.nan, x), 0 * x), 1.0, 0),
        (lambda x: (x, x * jnp.nan), 1.0, 0),
        (lambda x: (x, 0 * x), 0.0, 0),
        (lambda x: (x, 0 * x), jnp.nan, 0),
    ],
)
def test_line_search_needs_both_a_small_kl_and_a_gain(objective, step, fraction):
    found = line_search(objective, jnp.zeros(()), jnp.array(step), 0.1, shrink=0.5)
    assert (found.params, found.accepted) == (fraction, fraction > 0)
