import numpy as np
import pytest

import rljax

# From state 0 an episode lasts 9 steps, and from state 8 one step.
CHAIN = (np.minimum(np.arange(10) + 1, 9).reshape(10, 1, 1), np.ones((10, 1, 1)), np.ones((10, 1)))


def chain():
    initial = np.isin(np.arange(10), [0, 8]) / 2
    return rljax.MDP.from_sparse(*CHAIN, initial=initial, terminal_states=np.arange(10) == 9)


def test_short_episodes_get_no_extra_weight():
    returns = rljax.evaluate(lambda state: 0, chain(), episodes=4000)
    assert set(returns.tolist()) == {1, 9}
    assert returns.mean() == pytest.approx(5, abs=0.2)


def test_simulate_marks_the_valid_steps():
    paths = rljax.simulate(np.zeros(10, int), chain(), episodes=8, length=12)
    longest = paths.returns.argmax()
    assert paths.observations[longest].tolist() == [*range(9), 0, 0, 0]
    assert paths.next_observations[longest, 8] == 9
    np.testing.assert_array_equal(paths.valid.sum(1), paths.returns)
    np.testing.assert_array_equal(paths.terminated.sum(1), 1)


def test_tables_of_probabilities_are_sampled_on_request():
    mdp = rljax.MDP.from_dense(np.ones((1, 2, 1)), [[0, 1]], time_limit=100)
    assert rljax.evaluate([[0.3, 0.7]], mdp).mean() == 100
    assert rljax.evaluate([[0.3, 0.7]], mdp, greedy=False).mean() == pytest.approx(70, abs=2)


def test_an_action_that_does_not_exist_is_refused():
    with pytest.raises(ValueError, match="not allowed"):
        rljax.evaluate(lambda observation: 2, "CartPole-v1")
