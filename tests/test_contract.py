"""Every algorithm that `rljax` exports keeps the contract. Each family lists its cases."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax.core.backend import is_key
from rljax.runs.blueprints import describe, rebuild
from rljax.testing import check_algorithm
from tests.contract_cases import CASES
from tests.references import one_state


@pytest.mark.parametrize("name", CASES)
def test_contract(name):
    algo, env = CASES[name]()
    check_algorithm(algo, env)

    # What a directory records of the policy must be enough to build it again.
    shapes = jax.eval_shape(lambda key: algo.policy(algo.init(key, env), env), jax.random.key(0))
    leaves, structure = jax.tree.flatten(shapes)
    blanks = [np.zeros(2, np.uint32) if is_key(x) else np.zeros(x.shape, x.dtype) for x in leaves]
    rebuilt = rebuild(describe(shapes), blanks, using=[algo, env])
    assert type(rebuilt) is type(shapes)
    assert len(jax.tree.leaves(rebuilt)) == structure.num_leaves


def test_every_algorithm_has_a_case():
    exported = {n for n, item in vars(rljax).items() if hasattr(item, "steps_per_iteration")}
    assert exported <= {name.split("-")[0] for name in CASES}


@dataclasses.dataclass(frozen=True)
class Drifting:
    steps_per_iteration: int = 1

    def init(self, key, env):
        return jnp.int32(0)

    def step(self, state, env):
        return state + 0.5, {}

    def policy(self, state, env):
        return lambda observation: 0


def test_the_check_catches_a_state_that_changes_type():
    with pytest.raises(AssertionError, match="changed the state's types"):
        check_algorithm(Drifting(), one_state())


def test_unroll_differentiates():
    def value(rate):
        algo, mdp = rljax.QLearning(learning_rate=rate, rollout_length=1), one_state()
        return rljax.unroll(algo, mdp, algo.init(jax.random.key(0), mdp), 2)[0].q_values[0, 0]

    # Two updates give 2α - 0.1α².
    assert jax.grad(value)(0.5) == pytest.approx(1.9)
