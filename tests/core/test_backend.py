import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rljax.core.backend import as_one_kernel, map_batch
from rljax.core.random import permutations
from rljax.core.tables import pick, read, write


def tally(table, indices, unused):
    def add(table, index):
        # XLA simplifies `unused` away, which must not abort the kernel.
        return write(table, read(table, index) * 2 + jnp.where(True, 1, unused), index), None

    return as_one_kernel(lambda table: jax.lax.scan(add, table, indices)[0], table)


def test_a_kernel_gives_the_plain_result_under_every_transform():
    arguments = (jnp.ones(3), jnp.array([0, 2, 0]), jnp.float32(5))
    assert "xla_cpu_small_call" in jax.jit(tally).lower(*arguments).as_text()
    for function in (tally, jax.jit(tally)):
        assert function(*arguments).tolist() == [7, 1, 3]
    batched = jax.jit(jax.vmap(tally, (None, 0, None)))(jnp.ones(3), jnp.eye(2, dtype=int), 5.0)
    assert batched.tolist() == [[3, 3, 1]] * 2
    assert jax.jit(jax.grad(lambda *a: tally(*a).sum()))(*arguments).tolist() == [4, 1, 2]


def test_library_calls_run_outside_a_kernel():
    product = jax.jit(lambda m: as_one_kernel(lambda: jnp.sort(m @ m)))
    assert np.all(product(jnp.ones((32, 32))) == 32)


@pytest.mark.parametrize("shape", [(), (1,), (7, 3)])
def test_map_batch(shape):
    data = np.random.default_rng(0).random((*shape, 30_000), np.float32)
    np.testing.assert_array_equal(map_batch(jnp.max, data, shape), data.max(-1))


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([0, 0, 1e-6, 0.3, 1]), min_size=40, max_size=40).filter(any),
    st.sampled_from([0, 2**-23, 0.5, 1 - 2**-23]),
)
def test_pick_never_draws_a_zero_weight(weights, uniform):
    assert weights[int(jax.jit(pick)(jnp.array(weights, float), jnp.float32(uniform)))] > 0


def test_permutations_are_uniform():
    orders, counts = np.unique(permutations(jax.random.key(0), 6000, 3), axis=0, return_counts=True)
    assert np.all(np.sort(orders) == [0, 1, 2])
    np.testing.assert_allclose(counts, [1000] * 6, atol=120)


@pytest.mark.parametrize("size", [1, 1000])
def test_a_kernel_takes_inputs_that_are_all_constant(size):
    constants = jax.jit(lambda: tally(jnp.ones(size), jnp.zeros(1, int), jnp.zeros(())))
    assert constants()[0] == 3
