import jax
import pytest

import rljax
from rljax.core.schedules import Linear
from rljax.runs.presets import presets


def test_presets_keep_to_their_budgets():
    for name, env_name in presets():
        algo, env, steps = rljax.preset(name, env_name)
        assert (type(algo).__name__.lower(), env.name) == (name, env_name)
        assert steps % (2 * algo.steps_per_iteration) == 0
        leaves = jax.tree.leaves(algo, is_leaf=lambda x: isinstance(x, Linear))
        assert all(x.duration <= steps for x in leaves if isinstance(x, Linear))


def test_wrong_names_are_refused():
    with pytest.raises(ValueError, match="'tpro'.*trpo"):
        rljax.preset("tpro", "CartPole-v1")
    with pytest.raises(ValueError, match="no preset for 'Pendulum-v1', only for CartPole-v1"):
        rljax.preset("dqn", "Pendulum-v1")
    with pytest.raises(TypeError, match="two names"):
        rljax.preset(rljax.PPO(), "CartPole-v1")
