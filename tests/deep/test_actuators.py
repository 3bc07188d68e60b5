"""Actions that are functions of a descriptor."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from tests.deep.support import KEY, quick_jit, trained

PLACES = np.linspace(0, 1, 12)


def tracing(places=PLACES):
    """The best action is sin 3c at every descriptor c."""

    def step(key, field, action, params):
        return field, -jnp.mean((action - np.sin(3 * places)) ** 2), True

    space = rljax.Box(-2, 2, places.shape)
    return rljax.Env.from_functions(lambda *_: jnp.ones(len(places)), step, action_space=space)


def test_a_learned_action_holds_between_its_actuators_and_for_other_sensors():
    learner = rljax.AnalyticPolicyGradient(
        num_envs=1, rollout_length=1, hidden_sizes=(), learning_rate=0.02, normalize_rewards=False
    )
    algo = rljax.with_actuators(learner, PLACES, sensors=PLACES, shapes=8)
    policy = trained(algo, tracing(), 500)[1]
    between, sensors = np.linspace(0.02, 0.98, 50), np.linspace(0, 1, 13)
    moved = rljax.at_actuators(policy, between, sensors=sensors)
    np.testing.assert_allclose(moved(np.ones(13)), np.sin(3 * between), atol=0.05)

    with pytest.raises(ValueError, match="has 2 numbers, but had 1"):
        rljax.at_actuators(policy, np.ones((3, 2)))


@pytest.mark.parametrize("kind", [rljax.PPO, rljax.SAC, rljax.QActorCritic])
def test_other_learners_take_descriptors(kind):
    algo, env = rljax.with_actuators(kind(hidden_sizes=()), PLACES), tracing()

    def act():
        policy = algo.policy(algo.init(KEY, env), env)
        return rljax.at_actuators(policy, PLACES[:5])(jnp.ones(12))

    assert quick_jit(act).eval_shape().shape == (5,)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="not DQN"):
        rljax.with_actuators(rljax.DQN(), PLACES)
    with pytest.raises(ValueError, match="descriptors.* is nan"):
        rljax.with_actuators(rljax.DDPG(), [0, np.nan])
    with pytest.raises(TypeError, match="from with_actuators"):
        rljax.at_actuators(lambda x: x, PLACES)
    for wrong, message in [
        (rljax.with_actuators(rljax.DDPG(), PLACES[:5]), "gives 5 numbers .* must give 12"),
        (rljax.with_actuators(rljax.PPO(), PLACES, sensors=[0, 1]), "2 descriptors of sensors"),
    ]:
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(wrong.init, KEY, tracing())
