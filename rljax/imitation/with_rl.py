"""Two ways to add a teacher to a policy gradient learner. `WithExamples` is the third."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax.core.algorithm import Metrics
from rljax.core.distributions import SquashedGaussian
from rljax.core.environment import Environment
from rljax.core.fields import NonNegative, Positive, Rate, Size, as_pytree_callable
from rljax.core.policies import NetworkPolicy, as_observation
from rljax.core.schedules import rate_at
from rljax.core.struct import struct
from rljax.deep.mixtures import (
    ExampleLearner,
    MixedLearner,
    MixedState,
    as_examples,
    check_actions,
    example_losses,
)
from rljax.deep.settings import Penalty, penalty_of, with_params
from rljax.models.regression import Descent, descend

_LOG_MULTIPLIER_RANGE = (-9.0, 9.0)


@struct
class CloningThenRL(ExampleLearner, Descent):
    """Fit the learner's actor to demonstrations, and then leave it to the learner.

    The loss is that of `WithExamples`, so a Gaussian keeps the learner's `initial_std` to explore
    with. Nothing stops RL from forgetting the teacher. The fields of `Descent` set the cloning.
    """

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> MixedState:
        """The learner's start, from the clone."""
        self.check(env)
        key, learner_key, batch_key = jax.random.split(key, 3)
        clone = self.learner.policy(self.learner.init(learner_key, env, policy), env)
        if policy is None and clone.encoder.moments is not None:
            # Counting every example that is read keeps the first rollouts from moving the inputs.
            encoder = clone.encoder.update(self.observations)
            moments = encoder.moments._replace(
                samples=jnp.array(self.updates * self.batch_size, float)
            )
            clone = clone.replace(encoder=encoder.replace(moments=moments))

        def loss(params: Any, drawn: jax.Array) -> Any:
            batch = jax.tree.map(lambda x: x[drawn], (self.observations, self.actions))
            return (example_losses(with_params(clone, params), *batch).mean(),) * 2

        shape = (self.updates, self.batch_size)
        batches = jax.random.randint(batch_key, shape, 0, len(self.actions))
        clone = with_params(clone, descend(self, loss, clone.params, batches)[0])
        return MixedState(self.learner.init(learner_key, env, clone), None, key)

    def step(
        self, state: MixedState, env: Environment, penalty: Penalty = None
    ) -> tuple[MixedState, Metrics]:
        """The learner's."""
        learner, metrics = self.learner.step(state.learner, env, penalty)
        return state._replace(learner=learner), metrics


def _distances(policy: NetworkPolicy, teacher: Any, observations: Any, drawn: Any) -> jax.Array:
    """From the teacher to the policy, on the observations that were drawn."""
    seen = jax.tree.map(lambda x: x[drawn], observations)
    if not callable(teacher):
        return example_losses(policy, seen, teacher[drawn])
    if not hasattr(teacher, "distribution"):
        return example_losses(policy, seen, jax.vmap(teacher)(seen))
    target = teacher.distribution(seen)
    law: Any = policy.distribution(seen)
    if isinstance(target, SquashedGaussian) and isinstance(law, SquashedGaussian):
        return target.inner.kl(law.inner)
    if type(target) is type(law) and hasattr(law, "kl"):
        return target.kl(law)
    return example_losses(policy, seen, target.mode())


@struct
class Distillation(MixedLearner):
    """RL subject to a mean distance from the teacher of at most `max_distance`, on `observations`.

    The actor's loss gains λ times the distance. After each iteration λ rises if the constraint is
    broken, and falls if it is not. So a schedule that widens `max_distance` sets the learner free.

    Attributes:
        teacher: A policy whose law is of the learner's kind, and the distance is then
            KL(teacher ‖ π). Or any other function of the observation, or an action for each, and
            the distance is the loss of `WithExamples`.
        multiplier: The first λ.
        multiplier_rate: The most by which log λ moves in one iteration.
        batch_size: The observations drawn for each iteration.
    """

    observations: Any
    teacher: Any
    _: KW_ONLY
    max_distance: Rate = 0.1
    multiplier: Positive = 1.0
    multiplier_rate: NonNegative = 0.3
    batch_size: Size = 256

    def __post_init__(self) -> None:
        MixedLearner.__post_init__(self)
        if callable(self.teacher):
            count = len(jax.tree.leaves(as_observation(self.observations))[0])
            seen, _ = as_examples(self.observations, jnp.zeros(count))
            teacher: Any = as_pytree_callable(self.teacher)
        elif hasattr(self.teacher, "act"):
            raise TypeError(
                f"{type(self.teacher).__name__} needs more than an observation. Pass its actions: "
                "Distillation(learner, *imitation.demonstrations(rljax.simulate(teacher, env)))."
            )
        else:
            seen, teacher = as_examples(self.observations, self.teacher)
        vars(self).update(observations=seen, teacher=teacher)

    def check(self, env: Environment) -> None:
        """Refuse examples that do not fit the environment."""
        if not callable(self.teacher):
            check_actions(self.teacher, env.action_space)

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> MixedState:
        """The learner's start, and log λ."""
        self.check(env)
        key, learner_key = jax.random.split(key)
        log_multiplier = jnp.log(jnp.asarray(self.multiplier, float))
        return MixedState(self.learner.init(learner_key, env, policy), log_multiplier, key)

    def step(
        self, state: MixedState, env: Environment, penalty: Penalty = None
    ) -> tuple[MixedState, Metrics]:
        """Let the learner iterate on the Lagrangian, and then move λ."""
        key, batch_key = jax.random.split(state.key)
        count, multiplier = len(jax.tree.leaves(self.observations)[0]), jnp.exp(state.teacher)
        drawn = jax.random.randint(batch_key, (self.batch_size,), 0, count)

        def distance(policy: NetworkPolicy) -> jax.Array:
            return _distances(policy, self.teacher, self.observations, drawn).mean()

        def loss(policy: NetworkPolicy, batch: Any) -> Any:
            return multiplier * distance(policy) + penalty_of(penalty, policy, batch)

        learner, metrics = self.learner.step(state.learner, env, loss)
        reached = distance(self.learner.policy(learner, env))
        excess = reached / jnp.maximum(rate_at(self.max_distance, state.steps), 1e-12) - 1
        log_multiplier = state.teacher + self.multiplier_rate * jnp.minimum(excess, 1)
        state = MixedState(learner, jnp.clip(log_multiplier, *_LOG_MULTIPLIER_RANGE), key)
        return state, metrics | {"teacher_distance": reached, "multiplier": multiplier}
