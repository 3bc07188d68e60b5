"""Quick compilation and small networks for the tests of deep learners."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

import rljax

# These tests compile far longer than they run. The second option is gone from JAX 0.11.
_OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False

quick_jit = functools.partial(jax.jit, compiler_options=_OPTIONS)
KEY = jax.random.key(0)


@functools.partial(quick_jit, static_argnames="iterations")
def trained(algo, env, iterations):
    """The last state, its policy, and every iteration's metrics."""
    state, metrics = rljax.unroll(algo, env, algo.init(KEY, env), iterations)
    return state, algo.policy(state, env), metrics


class Table(nn.Module):
    """A linear map with given first weights, which on one-hot states is a table."""

    rows: tuple

    @nn.compact
    def __call__(self, inputs):
        return inputs @ self.param("table", lambda _: jnp.array(self.rows, float))


def table(rows):
    return rljax.Direct(Table(tuple(tuple(map(float, row)) for row in rows)))


def weights(params):
    (leaf,) = jax.tree.leaves(params)
    return leaf
