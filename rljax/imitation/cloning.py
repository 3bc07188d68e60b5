"""Demonstrations, and the policy that imitates them."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from rljax.control import Plan
from rljax.core.algorithm import Metrics
from rljax.core.descent import Learner, fit
from rljax.core.environment import Environment
from rljax.core.episodes import Paths
from rljax.core.fields import Positive, Rate, Size, Sizes
from rljax.core.networks import Actor
from rljax.core.observations import Encoder
from rljax.core.policies import NetworkPolicy
from rljax.core.struct import struct
from rljax.deep import settings
from rljax.deep.mixtures import as_examples, check_actions


class Demonstrations(NamedTuple):
    """Observations and a teacher's actions, on one leading axis."""

    observations: Any
    actions: Any


def demonstrations(source: Paths | Plan) -> Demonstrations:
    """The steps of the episodes of `simulate`, or the states and controls of one or more plans."""
    if isinstance(source, Paths):
        valid = np.asarray(source.valid)
        pairs = Demonstrations(source.observations, source.actions)
        return jax.tree.map(lambda x: np.asarray(x)[valid], pairs)
    if isinstance(source, Plan):
        pairs = Demonstrations(np.asarray(source.states)[..., :-1, :], np.asarray(source.controls))
        return jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), pairs)
    raise TypeError(
        f"Demonstrations come from episodes or plans, not from a {type(source).__name__}. "
        "For a policy, pass rljax.simulate(policy, env)."
    )


@struct
class SupervisedSettings:
    """The fields of a policy network that is fitted to a teacher. They are those of `DeepSettings`.

    Attributes:
        epochs: The passes over the teacher's examples in one iteration.
    """

    _: KW_ONLY
    learning_rate: Rate = 3e-3
    epochs: Size = 10
    batch_size: Size = 128
    optimizer: Callable[..., optax.GradientTransformation] = optax.adam
    max_grad_norm: Positive | None = None
    normalize_observations: bool = True
    hidden_sizes: Sizes = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = jnp.tanh
    network: nn.Module | None = None


class Student(NamedTuple):
    """A policy network's weights and optimiser, and the statistics of its observations."""

    actor: Learner
    encoder: Encoder

    @staticmethod
    def start(algo: Any, key: jax.Array, env: Environment, policy: Any = None) -> "Student":
        """With fresh weights, or with those of `policy`."""
        policy = settings.initial_policy(algo, Actor(settings.actor_body(algo)), key, env, policy)
        optimizer = settings.optimizer_at(algo, algo.learning_rate)
        return Student(Learner.start(policy.params, optimizer), policy.encoder)

    def policy(self, algo: Any, env: Environment) -> NetworkPolicy:
        """A softmax or a Gaussian."""
        actor, params = Actor(settings.actor_body(algo)), self.actor.params
        return NetworkPolicy(actor, params, self.encoder, env.action_space, env.mask_lookup())

    def taught(
        self, algo: Any, env: Environment, losses: Any, examples: Any, key: jax.Array, steps: Any
    ) -> tuple["Student", jax.Array]:
        """After descending `losses(policy, *batch)` over the examples, and the mean loss."""
        policy = self.policy(algo, env)
        actor, loss = fit(
            lambda params, batch: losses(settings.with_params(policy, params), *batch),
            self.actor,
            settings.optimizer_at(algo, algo.learning_rate, steps),
            examples,
            key,
            epochs=algo.epochs,
            batch_size=algo.batch_size,
        )
        return self._replace(actor=actor), loss

    def having_seen(self, observations: Any) -> "Student":
        """With these observations added to the statistics."""
        return self._replace(encoder=self.encoder.update(observations))


class CloningState(NamedTuple):
    """All that changes in a run."""

    student: Student
    steps: jax.Array
    key: jax.Array


@struct
class BehaviorCloning(SupervisedSettings):
    """Maximise Σ log π(a|s) over demonstrations. Shared fields: `SupervisedSettings`.

    It never steps the environment, which gives only the spaces. Its `steps` count the examples that
    it has read, so a pass over n demonstrations is n steps.
    """

    observations: Any
    actions: Any

    def __post_init__(self) -> None:
        seen, actions = as_examples(self.observations, self.actions)
        vars(self).update(observations=seen, actions=actions)

    @property
    def steps_per_iteration(self) -> int:
        """The examples that are read in one iteration."""
        return self.epochs * len(self.actions)

    def check(self, env: Environment) -> None:
        """Refuse examples that do not fit the environment."""
        check_actions(self.actions, env.action_space)

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> CloningState:
        """A fresh network, or that of `policy`."""
        self.check(env)
        key, student_key = jax.random.split(key)
        student = Student.start(self, student_key, env, policy)
        student = student.having_seen(self.observations) if policy is None else student
        return CloningState(student, jnp.zeros((), int), key)

    def policy(self, state: CloningState, env: Environment) -> NetworkPolicy:
        """The network. A Gaussian's spread is that of its errors."""
        return state.student.policy(self, env)

    def step(self, state: CloningState, env: Environment) -> tuple[CloningState, Metrics]:
        """Pass over the demonstrations `epochs` times."""

        def losses(policy: NetworkPolicy, observations: Any, actions: jax.Array) -> jax.Array:
            return -policy.distribution(observations).log_prob(actions)

        key, fit_key = jax.random.split(state.key)
        examples = (self.observations, self.actions)
        student, loss = state.student.taught(self, env, losses, examples, fit_key, state.steps)
        steps = state.steps + self.steps_per_iteration
        return CloningState(student, steps, key), {"cloning_loss": loss}
