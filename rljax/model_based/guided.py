"""Guided policy search: local iLQR policies teach one global network."""

from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from rljax.control import Plan, Problem, gaussian_policy, ilqr
from rljax.control.problem import feedback, follow
from rljax.core.algorithm import Metrics
from rljax.core.environment import Environment
from rljax.core.episodes import in_first_episode
from rljax.core.fields import Rate, Size
from rljax.core.policies import NetworkPolicy
from rljax.core.replay import Replay
from rljax.core.rollout import Transition, episode_metrics, rollout, start_episode
from rljax.core.schedules import rate_at
from rljax.core.spaces import Box, require_space
from rljax.core.struct import struct
from rljax.imitation.cloning import Student, SupervisedSettings
from rljax.model_based import agent
from rljax.models import LearnedModel, LocalLinear, MLPModel, Termination
from rljax.models.data import from_rollout, only

# The multiplier is sought this far on each side of the rewards' spread, in its logarithm.
_LOG_RANGE = 7.0
_MAX_DISTANCES = {"kl": 2.0, "l2": 0.1}
# A schedule may end at 0, where no KL is finite.
_LEAST_NOISE = 1e-3


class GuidedState(NamedTuple):
    """All that changes in a run."""

    student: Student
    weights: Any
    replay: Replay
    steps: jax.Array
    key: jax.Array


class _Local(NamedTuple):
    """A local policy: u ~ N(the plan's feedback law, covariances), and its distance."""

    plan: Plan
    covariances: jax.Array
    distance: jax.Array


@struct
class GuidedPolicySearch(SupervisedSettings):
    """Improve the policy's own trajectories by iLQR in a fitted model, and fit it to the result.

    Montgomery and Levine, "Guided policy search as approximate mirror descent" (2016). From each
    start, a local policy p minimises the cost subject to a mean distance d(p, π) ≤ `max_distance`,
    which keeps it where the model has data. Then π minimises its distance from them all.
    Shared fields: `SupervisedSettings`.

    Attributes:
        model: Any of `rljax.models`, fitted to all the steps so far. A `LocalLinear` is instead
            fitted to the latest episodes of each start, and needs several `samples`.
        constraint: "kl" is KL(p ‖ π). "l2" is the squared distance between their mean actions, in
            half-widths of the box.
        max_distance: By default 2 for "kl", and 0.1 for "l2".
        action_noise: π's standard deviation, in half-widths.
        num_envs: The starts, drawn afresh in each iteration.
        samples: The real episodes from each start.
        rollout_length: Their length, which is also the horizon of the plans.
        imagined_samples: Each local policy's episodes in the model, on whose states it teaches.
        search_steps: The bisections of each constraint's multiplier. Each runs iLQR.
    """

    _: KW_ONLY
    model: Any = MLPModel()
    termination: Any = Termination()
    constraint: Literal["kl", "l2"] = "l2"
    max_distance: Rate | None = None
    action_noise: Rate = 0.3
    num_envs: Size = 32
    samples: Size = 1
    rollout_length: Size = 50
    imagined_samples: Size = 2
    buffer_size: Size = 20_000
    search_steps: Size = 4
    ilqr_iterations: Size = 4

    def __post_init__(self) -> None:
        if self._is_local and (self.samples < 2 or self.model.horizon < self.rollout_length):
            raise ValueError(
                "LocalLinear needs several episodes from each start, and a model for each step. "
                f"Set samples to 5 or so, and its horizon to {self.rollout_length}."
            )

    @property
    def _is_local(self) -> bool:
        return isinstance(self.model, LocalLinear)

    def _noise(self, state: GuidedState) -> jax.Array:
        return jnp.maximum(rate_at(self.action_noise, state.steps), _LEAST_NOISE)

    @property
    def steps_per_iteration(self) -> int:
        """The real steps in one iteration."""
        return self.num_envs * self.samples * self.rollout_length

    def init(self, key: jax.Array, env: Environment, policy: Any = None) -> GuidedState:
        """A fresh model, and a network that is fresh or is `policy`."""
        require_space(self, "actions", env.action_space, Box, "Use GuidedTreeSearch.")
        key, student_key, model_key = jax.random.split(key, 3)
        student = Student.start(self, student_key, env, policy)
        return GuidedState(
            student, *agent.start_model(self, model_key, env), jnp.zeros((), int), key
        )

    def policy(self, state: GuidedState, env: Environment) -> NetworkPolicy:
        """The global policy."""
        policy: Any = state.student.policy(self, env)
        own = policy.params["params"]
        log_std = jnp.full_like(own["log_std"], jnp.log(self._noise(state)))
        return policy.replace(params=policy.params | {"params": own | {"log_std": log_std}})

    def learned_model(self, state: GuidedState, env: Environment) -> LearnedModel:
        """The model of all the steps so far. Local models are not kept."""
        if self._is_local:
            raise TypeError("Local models last for one iteration, so there is none to give.")
        return agent.learned_model(self, env, state.weights)

    def step(self, state: GuidedState, env: Environment) -> tuple[GuidedState, Metrics]:
        """Run π, fit the model, find the local policies, and fit π to them."""
        key, start_key, rollout_key, local_key, fit_key = jax.random.split(state.key, 5)
        policy, space = self.policy(state, env), env.action_space
        keys = jnp.repeat(jax.random.split(start_key, self.num_envs), self.samples)
        episodes = jax.vmap(lambda key: start_episode(env, key))(keys)
        _, seen = rollout(env, policy, episodes, rollout_key, self.rollout_length)
        state, metrics = state._replace(key=key), episode_metrics(*seen.endings)
        if not self._is_local:
            state = state._replace(replay=state.replay.add(from_rollout(seen, space)))
            state, losses = agent.refit(self, state, env)
            metrics |= losses

        limit = _MAX_DISTANCES[self.constraint] if self.max_distance is None else self.max_distance

        def teach(own: Transition, key: jax.Array) -> Any:
            model_key, key = jax.random.split(key)
            learned = agent.learned_model(self, env, state.weights)
            if self._is_local:
                steps = only(from_rollout(own, space), in_first_episode(own.done).T.ravel())
                learned, _ = learned.refit(steps, model_key)
            x0 = learned.start(jax.tree.map(lambda x: x[0, 0], own.observation))
            guide = _Guide(self, learned.problem(env.discount), x0, policy, env, self._noise(state))
            local = guide.search(rate_at(limit, state.steps), seen.reward.std())
            return guide.examples(local, key), local.distance

        sizes = (self.rollout_length, self.num_envs, self.samples)
        by_start = jax.tree.map(lambda x: x.reshape(*sizes, *x.shape[2:]), seen)
        keys = jax.random.split(local_key, self.num_envs)
        examples, distances = jax.vmap(teach, (1, 0))(by_start, keys)
        examples = jax.tree.map(lambda x: x.reshape(-1, *x.shape[3:]), examples)
        student = state.student.having_seen(seen.observation)
        student, loss = student.taught(self, env, _weighted_errors, examples, fit_key, state.steps)
        state = state._replace(student=student, steps=state.steps + seen.reward.size)
        return state, metrics | {"local_distance": distances.mean(), "imitation_loss": loss}


def _weighted_errors(policy: Any, seen: Any, targets: Any, precisions: Any) -> jax.Array:
    means, space = policy.distribution(seen).mode(), policy.action_space
    low, high = space.low.ravel(), space.high.ravel()
    # Actions are clipped, so a mean beyond the limit that its target lies on is no error.
    is_beyond = ((targets >= high) & (means > high)) | ((targets <= low) & (means < low))
    errors = jnp.where(is_beyond, 0, means - targets)
    return jnp.vecdot(errors, jnp.matvec(precisions, errors)) / 2


class _Guide(NamedTuple):
    """The local problem from one start."""

    algo: GuidedPolicySearch
    problem: Problem
    x0: jax.Array
    policy: NetworkPolicy
    env: Any
    noise: jax.Array

    @property
    def unit(self) -> jax.Array:
        """The change of each control that makes a distance of 1/2."""
        radius = self.env.action_space.center_and_radius()[1].ravel()
        factor = self.noise if self.algo.constraint == "kl" else 0.5**0.5
        return factor * jnp.where(radius > 0, radius, 1)

    def gap(self, x: jax.Array, u: jax.Array) -> jax.Array:
        """The distance between the means. Its Hessian leaves π's out, and so is convex."""
        here = jax.lax.stop_gradient(x)
        mean, change = jax.jvp(self.mean_action, (here,), (x - here,))
        return jnp.sum(((u - mean - change) / self.unit) ** 2) / 2

    def mean_action(self, x: jax.Array) -> jax.Array:
        """π's."""
        law = self.policy.distribution(agent.observation_in(self.env, x))
        return jnp.clip(law.mode(), *self.problem.bounds)

    def alive(self, states: jax.Array) -> jax.Array:
        """The chance that the episode reaches each step."""
        discounts = self.env.discount ** jnp.arange(len(states))
        return jnp.where(discounts > 0, states[:, -1] / discounts, 0)

    def solve(self, multiplier: jax.Array, guess: jax.Array) -> _Local:
        """The local policy that minimises the cost plus `multiplier` times the distance."""

        def cost(x: jax.Array, u: jax.Array, t: jax.Array, params: Any) -> jax.Array:
            return self.problem.cost(x, u, t, params) + multiplier * self.gap(x, u)

        problem = self.problem.replace(cost=cost)  # type: ignore[attr-defined]
        limits: Any = {"max_iterations": self.algo.ilqr_iterations, "second_order": False}
        plan = ilqr(problem, self.x0, guess, **limits, throw=False)
        distances = jax.vmap(self.gap)(plan.states[:-1], plan.controls)
        covariances = jnp.broadcast_to(jnp.diag(self.unit**2), plan.curvatures.shape)  # type: ignore[union-attr]
        if self.algo.constraint == "kl":
            best = gaussian_policy(plan, temperature=multiplier).covariances
            covariances = jnp.where(best.any((1, 2), keepdims=True), best, covariances)
            ratios = jnp.linalg.eigvalsh(covariances / jnp.outer(self.unit, self.unit))
            distances += (ratios - 1 - jnp.log(ratios)).sum(1) / 2
        return _Local(
            plan, covariances, jnp.average(distances, weights=self.alive(plan.states[:-1]))
        )

    def search(self, max_distance: jax.Array, reward_spread: jax.Array) -> _Local:
        """Bisect for the least multiplier that meets the constraint. If none did, take the last."""
        times = jnp.arange(self.algo.rollout_length)
        guess = follow(self.problem, self.x0, lambda x, t: self.mean_action(x), times).controls

        def bisect(carry: Any, width: jax.Array) -> Any:
            log_multiplier, kept = carry
            local = self.solve(jnp.exp(log_multiplier), guess)
            is_near = local.distance <= max_distance
            keeps_old = ~is_near & (kept.distance <= max_distance)
            kept = jax.tree.map(lambda old, new: jnp.where(keeps_old, old, new), kept, local)
            return (log_multiplier + jnp.where(is_near, -width, width), kept), None

        center = jnp.log(jnp.where(reward_spread > 0, reward_spread, 1))
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.solve, center, guess))
        widths = _LOG_RANGE / 2 ** jnp.arange(1, self.algo.search_steps + 1)
        start = (center, nothing._replace(distance=nothing.distance + jnp.inf))
        return jax.lax.scan(bisect, start, widths)[0][1]

    def examples(self, local: _Local, key: jax.Array) -> Any:
        """Observations on the local policy's episodes, its mean action in each, and its weight."""
        plan, radius = local.plan, self.env.action_space.center_and_radius()[1].ravel()
        bounds = tuple(jnp.broadcast_to(x, plan.controls.shape) for x in self.problem.bounds)
        laws = (plan.states[:-1], plan.controls, plan.gains, bounds)

        # An early error costs the most, and the end of a plan sees too little future to teach.
        teaches = 3 * jnp.linspace(1, 0, len(plan.controls), endpoint=False) ** 2

        def episode(noise: jax.Array) -> Any:
            noisy = (laws[0], plan.controls + self.noise * radius * noise, *laws[2:])
            states = follow(self.problem, self.x0, feedback, noisy).states[:-1]
            seen = jax.vmap(lambda x: agent.observation_in(self.env, x))(states)
            weights = self.alive(states) * teaches
            precisions = weights[:, None, None] * jnp.linalg.inv(local.covariances)
            return seen, jax.vmap(feedback)(states, laws), precisions

        noise = jax.random.normal(key, (self.algo.imagined_samples, *plan.controls.shape))
        examples = jax.vmap(episode)(noise)
        # A plan that failed teaches nothing.
        is_sound = jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(examples)]).all()
        return jax.tree.map(lambda x: jnp.where(is_sound, x, 0), examples)
