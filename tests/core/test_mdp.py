import gymnasium
import jax
import numpy as np
import pytest

import rljax
from rljax import MDP
from tests.references import random_tables, toy_text

P, R = np.full((2, 3, 2), 0.5), np.zeros((2, 3))


def changed(table, index, value):
    table = table.copy()
    table[index] = value
    return table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probabilities": changed(P, (1, 2, 0), 0.4)}, r"sum of probabilities\[1, 2\] is 0.9"),
        ({"probabilities": changed(P, (0, 1), (1.5, -0.5))}, r"probabilities\[0, 1, 1\] is -0.5"),
        ({"probabilities": changed(P, (0, 1, 0), np.nan)}, r"probabilities\[0, 1, 0\] is nan"),
        ({"probabilities": P.swapaxes(0, 1)}, "swap the first two axes"),
        ({"rewards": R.T}, r"rewards has shape \(3, 2\)"),
        ({"rewards": changed(R, (1, 0), -np.inf)}, r"rewards\[1, 0\].*mask="),
        ({"discount": [0.5, 1.5]}, r"discount\[1\] is 1.5"),
        ({"mask": [[1, 1, 1], [0, 0, 0]]}, r"mask\[1\].*allowed action"),
        ({"initial": [0.5, 0.6]}, "sum of initial"),
        ({"time_limit": 0}, "time_limit is 0"),
        ({"rewards": np.zeros((4, 2, 3)), "discount": [0.5] * 5}, "do not broadcast"),
    ],
)
def test_bad_tables_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_dense(**{"probabilities": P, "rewards": R} | arguments)


def test_bad_successors_are_refused_unless_impossible():
    successors = changed(np.zeros(P.shape, int), (1, 1, 1), 2)
    with pytest.raises(ValueError, match=r"successors\[1, 1, 1\] is 2"):
        MDP.from_sparse(successors, P, R)
    assert MDP.from_sparse(successors, changed(P, (1, 1), (1, 0)), R).successors.max() == 0


def test_forbidden_rows_may_hold_anything():
    mask = changed(np.ones((2, 3), bool), (0, 0), False)
    mdp = MDP.from_dense(
        changed(P, (0, 0), np.nan), changed(R + 1, (0, 0), -np.inf), 0.5, mask=mask
    )
    np.testing.assert_allclose(rljax.solve(mdp).values, 2, rtol=1e-6)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_steps_follow_the_tables(form):
    tables = random_tables(3, 1, states=40).member(0)
    terminated = np.arange(40) % 4 == np.zeros((40, 3, 1))
    initial = changed(np.zeros(40), [7, 30], [0.25, 0.75])
    rewards = np.broadcast_to(np.arange(40.0), terminated.shape)
    law = np.random.default_rng(0).dirichlet(np.ones(40)) * (np.arange(40) % 3 > 0)
    law /= law.sum()
    tables = tables._replace(
        probabilities=law + 0 * rewards, rewards=rewards, terminated=terminated
    )
    mdp = getattr(tables, form)().replace(initial=initial)

    step = jax.jit(jax.vmap(lambda noise: mdp.step(5, 1, noise)))(
        mdp.noise(jax.random.key(0), 10**5)
    )
    reached = np.asarray(step.info["final_observation"])
    np.testing.assert_allclose(np.bincount(reached, minlength=40) / 1e5, law, atol=0.004)
    assert np.all(law[reached] > 0)
    np.testing.assert_array_equal(step.reward, reached)
    np.testing.assert_array_equal(step.terminated, reached % 4 == 0)
    restarts = np.bincount(step.observation[step.terminated], minlength=40)
    np.testing.assert_allclose(restarts / restarts.sum(), initial, atol=0.015)


def test_replace_checks_and_keeps_the_rest():
    mdp = toy_text("FrozenLake-v1")
    again = mdp.replace(mask=np.ones((16, 4), bool), discount=[0.9, 0.99])
    starts = rljax.solve(again).values[:, 0]
    np.testing.assert_allclose(starts, [0.0688909, 0.5420259], atol=1e-4)
    assert again[1].discount == pytest.approx(0.99)
    assert again[1].time_limit == 100
    with pytest.raises(TypeError, match="Did you mean 'discount'"):
        mdp.replace(discont=0.5)
    with pytest.raises(ValueError, match="batch of MDPs"):
        again.reset(jax.random.key(0))


def test_gymnasium_tables():
    taxi = toy_text("Taxi-v4")
    assert (taxi.num_states, taxi.is_sparse, int(taxi.time_limit)) == (500, True, 200)
    assert np.count_nonzero(taxi.initial) == 300
    # Slipping off the cliff and bumping a wall both lead to the start, for different rewards.
    slippery = toy_text("CliffWalking-v1", is_slippery=True)
    assert slippery.rewards[36, 0] == pytest.approx(-34)
    with pytest.raises(ValueError, match="fickle"):
        toy_text("Taxi-v4", fickle_passenger=True)
    with pytest.raises(TypeError, match="no transition table"):
        toy_text("CartPole-v1")
    with pytest.raises(ValueError, match="TransformReward"):
        MDP.from_gymnasium(gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs))


def test_a_batch_of_episodes_does_not_copy_the_start_law():
    mdp = rljax.problems.garnet(777, 2, 1)
    step = jax.vmap(lambda state, noise: mdp.step(state, 0, noise).observation)
    assert "[5,777]" not in str(jax.make_jaxpr(step)(np.arange(5), mdp.noise(jax.random.key(0), 5)))
