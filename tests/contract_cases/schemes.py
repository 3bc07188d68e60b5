import jax.numpy as jnp

import rljax
from tests.contract_cases.deep import BARE, ON, continuous
from tests.deep.support import table


def ring():
    return rljax.Env.from_functions(
        lambda key, params: jnp.arange(3.0)[:, None],
        lambda key, x, push, params: (jnp.roll(x, 1) / 2 + push, -jnp.sum(x**2), False),
        action_space=rljax.Box(-1, 1, (3, 1)),
        time_limit=3,
    )


LEARNER = rljax.A2C(**ON)
CASES = {
    "AnalyticPolicyGradient": continuous(
        rljax.AnalyticPolicyGradient(**BARE, network=table([[0.5]]))
    ),
    "PerCell": lambda: (rljax.PerCell(LEARNER), ring()),
    "WithExamples": continuous(rljax.WithExamples(LEARNER, [[1.0], [2.0]], [[0.0], [0.5]])),
    "WithSimulatorGradients": continuous(
        rljax.WithSimulatorGradients(LEARNER, horizon=2, simulations=1)
    ),
}
