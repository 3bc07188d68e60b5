import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from rljax.core.descent import Learner, fit
from rljax.core.distributions import Gaussian, SquashedGaussian
from rljax.core.returns import RewardScale, n_step_return


def test_a_squashed_gaussian_has_the_density_of_its_samples():
    grid, one = np.linspace(-1, 1, 2001)[1:-1, None], np.ones((1999, 1))
    law = SquashedGaussian(Gaussian(0.5 * one, -0.7 * one), 4 * one, 2 * one, one > 0)
    density = np.exp(jax.jit(law.log_prob)(4 + 2 * grid))
    assert density.sum() / 1000 == pytest.approx(1, abs=1e-3)
    actions, log_probs = jax.jit(law.draw_with_log_prob)(3 * grid)
    np.testing.assert_allclose(log_probs, jax.jit(law.log_prob)(actions), atol=1e-3)
    assert np.isfinite(jax.jit(law.draw_with_log_prob)(100 * grid)[1]).all()


def test_n_step_returns_stop_at_the_first_end():
    done = np.array([[0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]], bool)
    total, count = jax.jit(n_step_return)(np.tile([[1.0], [2], [4]], 4), done, 0.5)
    np.testing.assert_array_equal(total, [3, 1, 2, 3])
    np.testing.assert_array_equal(count, [3, 1, 2, 3])


def test_the_reward_scale_follows_returns_across_rollouts():
    rng = np.random.default_rng(0)
    rewards, done = rng.normal(size=(12, 3)), rng.random((12, 3)) < 0.3
    sums, squares = np.zeros(3), []
    for reward, ends in zip(rewards, done, strict=True):
        sums = 0.9 * sums + reward
        squares.append(sums**2)
        sums = sums * ~ends
    scale = RewardScale.start(3)
    assert scale(jnp.array(2.0)) == 2
    for part in np.split(np.arange(12), 3):
        scale = jax.jit(RewardScale.update)(scale, rewards[part], done[part], 0.9)
    assert scale(jnp.array(1.0)) == pytest.approx(np.mean(squares) ** -0.5, rel=1e-5)


def test_fit_drops_no_sample_of_a_short_last_batch():
    optimizer = optax.sgd(1.0)

    @jax.jit
    def run():
        start = Learner.start(jnp.zeros(5), optimizer)
        options = {"key": jax.random.key(0), "epochs": 1, "batch_size": 4}
        return fit(lambda params, batch: -batch @ params, start, optimizer, jnp.eye(5), **options)

    np.testing.assert_array_equal(np.sort(run()[0].params), [0.25] * 4 + [1])
