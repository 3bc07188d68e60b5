import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import rljax
from rljax.core.fields import Fraction
from rljax.core.policies import TabularPolicy
from rljax.envs.finite.recipes import problem


@rljax.struct
class Climbing:
    """Gains `rate` a step, and its return is the gain in hundreds. A rate of 0 gives NaN."""

    rate: Fraction = 0.1
    steps_per_iteration: int = 1

    def init(self, key, env):
        return jnp.zeros(())

    def step(self, state, env):
        return state + self.rate**2 / self.rate, {"height": state}

    def policy(self, state, env):
        return TabularPolicy((jnp.arange(1000) == jnp.round(10 * state))[None].astype(float))


@problem
def ladder(scale=1.0):
    rewards = [scale * np.arange(1000) / 10]
    return rljax.MDP.from_dense(np.ones((1, 1000, 1)), rewards, time_limit=1)


LADDER = ladder()


@pytest.mark.parametrize("stored", [False, True])
def test_halving_gives_the_best_the_whole_budget(stored, tmp_path):
    grid = {"rate": np.arange(9) / 10}
    directory = tmp_path if stored else None
    result = rljax.successive_halving(
        Climbing(), LADDER, grid, steps=90, seeds=2, directory=directory
    )
    assert result.data["steps"][:, 0].values.tolist() == [10] * 6 + [30, 30, 90]
    assert result.best() == {"rate": 0.8}
    assert result.best().score == pytest.approx(72)
    assert result.data["final_return"].count() == 2
    assert result.run(rate=0.7).final_return == pytest.approx(21)
    if stored:
        assert rljax.load(tmp_path).best() == {"rate": 0.8}


def test_the_worst_copy_the_best_and_mutate_within_bounds(tmp_path):
    def train(**options):
        grid = {"rate": [0, 0.1, 0.2, 0.8]}
        return rljax.population_based_training(
            Climbing(), LADDER, grid, steps=30, interval=10, **options
        )

    population = train(directory=tmp_path)
    second = population.lineage[population.lineage["step"] == 20]
    assert second["parent"].tolist() == [3, 1, 2, 3]
    # 0.8 times 1.5 is not a fraction, so the copy takes the other factor.
    np.testing.assert_allclose(second["rate"], [0.56, 0.1, 0.2, 0.8])
    np.testing.assert_allclose(second["score"], [13.6, 2, 4, 16], rtol=1e-6)
    assert population.best.final_return == pytest.approx(24)

    updates = []
    pd.testing.assert_frame_equal(train().lineage, population.lineage)
    again = train(directory=tmp_path, callback=updates.append)
    pd.testing.assert_frame_equal(again.lineage, population.lineage)
    assert not updates


def test_a_parameter_of_a_named_problem_mutates():
    lineage = rljax.population_based_training(
        Climbing(), ladder(), {"env.scale": [1.0, 2.0]}, steps=20, interval=10, factors=[1.5]
    ).lineage
    assert lineage["env.scale"].tolist() == [1, 2, 3, 2]
    np.testing.assert_allclose(lineage["score"], [1, 2, 6, 4], rtol=1e-6)
