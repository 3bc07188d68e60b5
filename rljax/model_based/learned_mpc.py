"""Model-predictive control in a model that is learnt."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp

from rljax import control, search
from rljax.control.policies import PlannerOptions
from rljax.core.algorithm import Metrics
from rljax.core.checks import require
from rljax.core.environment import Environment
from rljax.core.fields import Size
from rljax.core.spaces import Discrete
from rljax.core.struct import struct
from rljax.model_based import agent
from rljax.model_based.agent import ModelBasedSettings, ModelBasedState, ModelPolicy
from rljax.models import LearnedModel

# The next step refines the plan further, so each can be brief.
_DEFAULT_OPTIONS: dict[Any, dict[str, Any]] = {
    control.cem: {"samples": 64, "iterations": 3},
    control.mppi: {"samples": 64, "iterations": 3},
    control.ilqr: {"max_iterations": 3, "second_order": False},
    search.mcts: {"simulations": 64},
}


def _with_full_weight(situation: jax.Array, env_state: Any) -> jax.Array:
    return jnp.append(situation, 1)


@struct
class _Planning:
    """MPC or tree search in a model. It holds settings alone, so that it can be saved."""

    learned: LearnedModel
    discount: Any
    planner: Callable[..., Any] | None
    horizon: Size
    options: Any

    def _policy(self) -> Any:
        is_discrete = isinstance(self.learned.action_space, Discrete)
        planner = self.planner or (search.mcts if is_discrete else control.mppi)
        if is_discrete != (planner is search.mcts):
            raise TypeError(
                "planner must be search.mcts for discrete actions, and one of rljax.control for "
                "continuous ones. Leave it out to get the right one."
            )
        options = _DEFAULT_OPTIONS.get(planner, {}) | self.options
        if is_discrete:
            anywhere = jnp.zeros(self.learned.state_size)
            model = self.learned.as_env(anywhere, discount=self.discount, stochastic=False)
            return search.MCTSPolicy(model, max_depth=self.horizon, **options)
        problem = self.learned.problem(self.discount)
        return control.MPC(problem, planner, self.horizon, options, observe=_with_full_weight)

    def reset(self, key: jax.Array) -> Any:
        return self._policy().reset(key)

    def act(self, *arguments: Any, greedy: bool = True) -> Any:
        return self._policy().act(*arguments, greedy=True)


@struct
class LearnedMPC(ModelBasedSettings):
    """Fit a model to the steps so far, and at each step plan in it and take the first action.

    It plans along the model's mean. Shared fields: `ModelBasedSettings`.

    Attributes:
        planner: Any of `rljax.control` for continuous actions, by default `mppi`; `search.mcts`
            for discrete ones.
        options: Keywords for the planner.
        refit: If false, the model learns from the random steps of the warm-up alone.
    """

    planner: Callable[..., Any] | None = None
    _: KW_ONLY
    horizon: Size = 25
    options: Any = None
    refit: bool = True

    def __post_init__(self) -> None:
        if not self.refit:
            rule = "with refit=False the model learns from those steps alone"
            require(self.warmup_steps > 0, "warmup_steps", self.warmup_steps, rule)
        vars(self)["options"] = PlannerOptions(self.options or {})

    def init(self, key: jax.Array, env: Environment) -> ModelBasedState:
        """A fresh model and an empty buffer."""
        return agent.start(self, key, env)

    def policy(self, state: ModelBasedState, env: Environment) -> ModelPolicy:
        """The planner in the model. Its field `learned` is the model."""
        return self.planning_in(agent.learned_model(self, env, state.weights), env)

    def planning_in(self, learned: LearnedModel, env: Environment) -> ModelPolicy:
        """The planner in any fitted model, such as one from `models.fit`."""
        planning = _Planning(learned, env.discount, self.planner, self.horizon, self.options)
        return ModelPolicy(learned, planning)

    def step(self, state: ModelBasedState, env: Environment) -> tuple[ModelBasedState, Metrics]:
        """Act for one rollout, and refit the model."""
        is_warming_up = state.steps < self.warmup_steps
        state, metrics = agent.collect(self, state, env)
        fitted, losses = agent.refit(self, state, env)
        if not self.refit:
            weights = jax.tree.map(
                lambda new, old: jnp.where(is_warming_up, new, old), fitted.weights, state.weights
            )
            fitted = fitted._replace(weights=weights)
        return fitted, metrics | losses
