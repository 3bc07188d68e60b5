import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax.core.schedules import Exponential, Harmonic, Linear
from rljax.core.struct import replace_paths


def test_numbers_are_cast_so_that_they_share_a_trace():
    algos = [rljax.TRPO(max_kl=x, hidden_sizes=[8]) for x in (1, 1.0, np.float32(1), jnp.ones(()))]
    assert len(set(algos)) == 1
    assert {type(algo.max_kl) for algo in algos} == {float}


def test_unflattening_skips_the_checks():
    gradient = jax.grad(lambda algo: -algo.max_kl)(rljax.TRPO())
    assert gradient.max_kl == -1
    assert jax.eval_shape(lambda algo: algo, rljax.TRPO()).max_kl.shape == ()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"max_kl": -1}, ValueError, "max_kl is -1"),
        ({"max_kl": Linear(0.1, -1, 10)}, ValueError, "max_kl.end is -1"),
        ({"gae_lambda": [0.5, np.nan]}, ValueError, r"gae_lambda\[1\] is nan"),
        ({"max_kl": "small"}, TypeError, "max_kl must be a real number"),
        ({"num_envs": 2.5}, ValueError, "whole number"),
        ({"hidden_sizes": 64}, TypeError, "sequence of sizes"),
        ({"maxkl": 1}, TypeError, "Did you mean 'max_kl'"),
        ({"discount": 0.9}, TypeError, "env.discount"),
        ({"optimizer": optax.adam(1e-3)}, TypeError, "uncalled"),
    ],
)
def test_construction_and_replace_both_check(changes, error, message):
    for build in (rljax.TRPO, rljax.TRPO().replace):
        with pytest.raises(error, match=message):
            build(**changes)


def test_nested_fields():
    algo = rljax.QLearning(exploration=rljax.EpsilonGreedy(Linear(1, 0, 10)))
    assert replace_paths(algo, {"exploration.epsilon.end": 0.5}).exploration.epsilon(10) == 0.5
    with pytest.raises(ValueError, match="epsilon.end is 2"):
        replace_paths(algo, {"exploration.epsilon.end": 2})


def test_schedules():
    assert Linear(1, 3, 10)(np.array([0, 5, 20])).tolist() == [1, 2, 3]
    np.testing.assert_allclose(Exponential(1, 0.01, 10)(np.array([5, 20])), [0.1, 0.01], rtol=1e-6)
    assert Harmonic(2, 10)(30) == 0.5
