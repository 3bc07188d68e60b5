import jax
import jax.numpy as jnp
import numpy as np

from rljax.core.replay import Replay

KEY = jax.random.key(0)


@jax.jit
def draws(replay):
    runs = replay.read(replay.sequences(KEY, 600, length=2, stride=2))
    return replay.sample(KEY, 600), runs


def test_only_the_latest_items_are_drawn_and_no_run_crosses_the_head():
    replay, add = Replay.empty(0, capacity=5), jax.jit(Replay.add)
    for first, kept in [(1, [1, 2, 3]), (4, [2, 3, 4, 5, 6]), (7, [5, 6, 7, 8, 9])]:
        replay = add(replay, first + np.arange(3))
        items, runs = map(np.asarray, draws(replay))
        found, counts = np.unique(items, return_counts=True)
        assert found.tolist() == kept
        np.testing.assert_allclose(counts, 600 / len(kept), rtol=0.25)
        assert set(runs[0]) == set(kept[:-2])
        np.testing.assert_array_equal(runs[1], runs[0] + 2)


def test_a_batch_beyond_the_capacity_leaves_its_last_items():
    replay = jax.jit(Replay.add)(Replay.empty(0, capacity=5), jnp.arange(12))
    assert set(draws(replay)[0].tolist()) == {7, 8, 9, 10, 11}
