"""The cheapest model stands for all: the agents reach each through the same five methods."""

import jax.numpy as jnp
import optax

import rljax
from rljax import control, models
from tests.contract_cases.deep import ON, continuous, drift
from tests.deep.support import table
from tests.references import one_state


@rljax.struct
class MeanModel:
    """The targets' mean, whatever the inputs: a user's own kind of model."""

    def init(self, key, inputs, targets):
        return jnp.zeros(targets)

    def fit(self, params, key, examples):
        return examples.items.targets[0], jnp.zeros(())

    def predict(self, params, memory, inputs):
        return models.Mixture.single(params + inputs[-1], jnp.ones_like(params))

    def reset(self):
        return jnp.zeros(0)

    def remember(self, params, memory, inputs, change):
        return memory


MODEL = {"model": MeanModel(), "termination": None, "buffer_size": 4, "rollout_length": 2}
AGENT = MODEL | {"warmup_steps": 2, "horizon": 2}
STUDENT = {"epochs": 1, "optimizer": optax.sgd, "network": table([[0.5]])}
LEARNER, SHOWN = rljax.REINFORCE(**ON), ([[1.0], [2.0]], [[0.0], [0.5]])
CASES = {
    "LearnedMPC": continuous(
        rljax.LearnedMPC(control.random_shooting, **AGENT, options={"samples": 2, "std": 0.5})
    ),
    "WorldModel": continuous(rljax.WorldModel(**AGENT, population=2, generations=1, episodes=1)),
    "Dreamer": continuous(rljax.Dreamer(LEARNER, **AGENT, iterations=1)),
    "GuidedPolicySearch": lambda: (
        rljax.GuidedPolicySearch(**MODEL, **STUDENT, num_envs=1, constraint="l2", search_steps=1),
        drift(rljax.Box(-1, 1, (1,))),
    ),
    "GuidedTreeSearch": lambda: (
        rljax.GuidedTreeSearch(**STUDENT, model=None, num_envs=1, rollout_length=2, simulations=2),
        one_state(),
    ),
    "BehaviorCloning": continuous(rljax.BehaviorCloning(*SHOWN, **STUDENT)),
    "CloningThenRL": continuous(rljax.CloningThenRL(LEARNER, *SHOWN, updates=2, batch_size=2)),
    "Distillation": continuous(rljax.Distillation(LEARNER, *SHOWN, batch_size=2)),
}
