import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import MDP, dp
from tests.references import random_tables

TABLES = random_tables(0, 1, states=4).member(0)
TABLES.terminated[:, :, 0] = [True, False, True]
OUTPUTS = {
    "solve": lambda mdp, x: rljax.solve(mdp).values,
    "evaluate_policy": lambda mdp, x: dp.evaluate_policy(mdp, dp.softmax_policy(mdp, x)),
    "soft": lambda mdp, x: dp.soft_value_iteration(mdp, jnp.exp(x[0, 0])).policy[:, 1],
    "finite_horizon": lambda mdp, x: dp.finite_horizon(mdp, 5, x[:, 0]).values[0],
}


@pytest.mark.parametrize(
    ("name", "sparse"),
    [("solve", False), ("evaluate_policy", True), ("soft", False), ("finite_horizon", True)],
)
def test_gradients_match_finite_differences(name, sparse, x64):
    @jax.jit
    @jax.value_and_grad
    def objective(inputs):
        logits, rewards, discount, extra = inputs
        tables = TABLES._replace(
            probabilities=jax.nn.softmax(logits), rewards=rewards, discount=discount
        )
        return OUTPUTS[name](tables.sparse() if sparse else tables.dense(), extra) @ np.arange(
            1.0, 5
        )

    rng = np.random.default_rng(0)
    inputs = [
        rng.normal(size=(4, 3, 4)),
        rng.normal(size=(4, 3)),
        np.array(0.9),
        rng.normal(size=(4, 3)),
    ]
    for i, gradient in enumerate(objective(inputs)[1]):
        step = 1e-6 * rng.normal(size=inputs[i].shape)
        up, down = (
            objective([*inputs[:i], np.asarray(inputs[i] + s), *inputs[i + 1 :]])[0]
            for s in (step, -step)
        )
        assert_allclose(np.vdot(gradient, step), (up - down) / 2, rtol=1e-5, atol=1e-13)


def test_total_reward_has_first_and_second_derivatives():
    def last_exit(right):  # Two states: V(1) = p / (1 - p + p²).
        return rljax.solve(rljax.problems.random_walk(2, right=right, left_reward=0)).values[1]

    slope = jax.grad(lambda p: p / (1 - p + p**2))
    found = jax.jit(jax.value_and_grad(jax.grad(last_exit)))(0.3)
    assert_allclose(found, jax.value_and_grad(slope)(0.3), rtol=1e-4)


def test_plain_grad_still_raises_and_keeps_no_iterates():
    def value(reward, **options):
        return dp.value_iteration(
            MDP.from_dense([[[1.0]]], reward[None, None], 0.999), **options
        ).values[0]

    with pytest.raises(rljax.ConvergenceError, match="jax_enable_x64"):
        jax.grad(value)(jnp.float32(1), tol=1e-9)
    _, pull_back = jax.vjp(value, jnp.float32(1))
    assert pull_back(1.0)[0] == pytest.approx(1000, rel=1e-3)
    assert sum(np.size(saved) for saved in jax.tree.leaves(pull_back)) < 100
