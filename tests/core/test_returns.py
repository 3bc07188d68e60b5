import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from rljax.core.descent import Learner, fit, minibatches
from rljax.core.returns import gae, standardize, td_target

ENDS, NEVER = np.array([False, True, False]), np.zeros(3, bool)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((NEVER, ENDS), [2, 4, 4]), ((ENDS, NEVER), [0.75, -1, 4]), ((ENDS, ENDS), [0.75, -1, 4])],
)
def test_gae_by_hand(flags, expected):
    np.testing.assert_allclose(gae([1, 1, 5], [1, 2, 3], [2, 10, 4], *flags, 0.5, 0.5), expected)


def test_gae_differentiates_and_batches():
    def first(rewards, discount):
        return gae(rewards, [0, 0, 0], [0, 0, 0], NEVER, NEVER, discount, 1.0)[0]

    gradients = jax.jit(jax.vmap(jax.grad(first), (None, 0)))(jnp.ones(3), jnp.array([0.5, 1.0]))
    np.testing.assert_allclose(gradients, [[1, 0.5, 0.25], [1, 1, 1]])


def test_nan_after_termination_reaches_neither_target_nor_gradient():
    value, gradients = jax.value_and_grad(td_target, (1, 3))(1.0, jnp.nan, True, 0.9)
    assert (value, *gradients) == (1, 0, 0)


@pytest.mark.parametrize("advantages", [np.full(7, 0.1), np.ones(1), np.full((1, 3), 1e6 / 3)])
def test_equal_advantages_standardize_to_zero(advantages):
    np.testing.assert_array_equal(
        standardize(jnp.asarray(advantages)), 0 * advantages, strict=False
    )


def test_minibatches_drop_no_sample():
    indices, weights = map(np.asarray, minibatches(jax.random.key(0), 5, 4, 3))
    assert indices.shape == (6, 4)
    for epoch in range(3):
        rows = slice(2 * epoch, 2 * epoch + 2)
        assert sorted(indices[rows][weights[rows] > 0]) == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(weights.sum(1), 1)


def test_fit_finds_the_mean():
    optimizer = optax.sgd(0.5)
    start = Learner.start(jnp.zeros(()), optimizer)
    options = {"epochs": 1, "batch_size": 100}
    learner, loss = fit(
        lambda w, x: (w - x) ** 2, start, optimizer, jnp.arange(5.0), jax.random.key(0), **options
    )
    assert (learner.params, loss) == (pytest.approx(2), pytest.approx(6))
