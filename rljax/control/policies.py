"""Policies from planners: receding-horizon control, and the Gaussian law around a solution."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from rljax.control.iterative_lqr import ilqr
from rljax.control.linear_quadratic import Regulator
from rljax.control.matrices import inverse
from rljax.control.problem import Plan, Problem
from rljax.core.fields import NON_NEGATIVE, Size
from rljax.core.policies import as_observation
from rljax.core.random import as_key
from rljax.core.struct import check_names, struct

# The next step refines the plan further, so one step need not finish it.
_ITERATIONS_PER_STEP = 20


def _state(problem: Problem | None, observation: Any, env_state: Any) -> jax.Array:
    """A problem that is made from an environment starts from its state, and others observe x."""
    if problem is None or problem.env is None:
        return ravel_pytree(as_observation(observation))[0].astype(float)
    if env_state is None:
        raise TypeError(f"Planning in {problem.env.name} needs its state: pass env_state.")
    return problem.params.as_vector(env_state)


def _action(problem: Problem | None, control: jax.Array) -> jax.Array:
    if problem is None or problem.env is None:
        return control
    return control.reshape(problem.env.action_space.shape)


class Guess(NamedTuple):
    """What `MPC` remembers: the rest of its last plan, and the steps taken in the episode."""

    controls: jax.Array
    time: jax.Array


@struct
class MPC:
    """At every step, plan `horizon` steps ahead from the last plan, and take the first control.

    Attributes:
        problem: A `Problem` whose state is the observation, or an `Env`, or a problem made from
            one. Its functions, and bounds that vary, see t counted from the start of the episode.
        planner: Any function with the call of `ilqr`.
        options: Keywords for the planner. `max_iterations` is 20 unless given. Real numbers are
            traced, and can be swept.
        num_controls: m, unless the environment or the bounds give it.
        observe: `(observation, env_state) -> x`, if the state is something else.
    """

    problem: Any
    planner: Callable[..., Any] = ilqr
    horizon: Size = 30
    options: Any = None
    num_controls: Size | None = None
    observe: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        problem = self.problem
        if not isinstance(problem, Problem):
            problem = Problem.from_env(problem)
        shape = jnp.broadcast_shapes(*(limit.shape for limit in problem.bounds or ()))
        if self.num_controls is None and not shape:
            raise TypeError("MPC cannot tell the number of controls: pass num_controls=.")
        keywords = inspect.signature(self.planner).parameters
        if all(keyword.kind != keyword.VAR_KEYWORD for keyword in keywords.values()):
            check_names("planner", self.options or (), list(keywords)[3:])
        options = PlannerOptions(self.options or {})
        vars(self).update(
            problem=problem, num_controls=self.num_controls or shape[-1], options=options
        )

    def reset(self, key: jax.Array) -> Guess:
        """No plan yet."""
        return Guess(jnp.zeros((self.horizon, self.num_controls)), jnp.int32(0))

    def act(
        self, memory: Guess, key: Any, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, Guess]:
        """The first control of a new plan, and the rest of it. `greedy` changes nothing."""
        plan = self.plan(memory, key, observation, env_state)
        rest = jnp.concatenate([plan.controls[1:], plan.controls[-1:]])
        return _action(self.problem, plan.controls[0]), Guess(rest, memory.time + 1)

    def plan(self, memory: Guess, key: Any, observation: Any, env_state: Any = None) -> Plan:
        """The whole plan behind the next action."""
        return _replan(self, memory, as_key(key), as_observation(observation), env_state)


class PlannerOptions(dict[str, Any]):
    """A planner's keywords as a pytree, in which whole numbers and flags fix shapes."""


def _flatten_options(options: PlannerOptions) -> tuple[Any, Any]:
    static = {name: value for name, value in options.items() if isinstance(value, int | str)}
    return [{n: v for n, v in options.items() if n not in static}], tuple(static.items())


jax.tree_util.register_pytree_node(
    PlannerOptions,
    _flatten_options,
    lambda static, traced: PlannerOptions(dict(static) | traced[0]),
)


@jax.jit
def _replan(policy: MPC, memory: Guess, key: jax.Array, observation: Any, env_state: Any) -> Plan:
    problem, (planner_key, model_key) = policy.problem, jax.random.split(key)
    if policy.observe is None:
        x0 = _state(problem, observation, env_state)
    else:
        x0 = policy.observe(observation, env_state)
    if problem.env is None:
        now, whole = memory.time, problem
        ahead = now + jnp.arange(policy.horizon)
        problem = problem.replace(
            dynamics=lambda x, u, t, params: whole.dynamics(x, u, now + t, params),
            cost=lambda x, u, t, params: whole.cost(x, u, now + t, params),
            bounds=jax.tree.map(lambda x: _at(x, ahead) if x.ndim == 2 else x, whole.bounds),
        )
    else:
        problem = problem.replace(params=problem.params.replace(key=model_key))
    offered = {"key": planner_key, "throw": False, "max_iterations": _ITERATIONS_PER_STEP}
    keywords = inspect.signature(policy.planner).parameters
    options = {name: value for name, value in offered.items() if name in keywords} | policy.options
    return policy.planner(problem, x0, memory.controls, **options)


@struct
class LinearGaussianPolicy:
    """u ~ N(gains[t] x + offsets[t], covariances[t]). It remembers t, and then keeps its last law.

    Attributes:
        problem: If given, controls are clipped to its bounds, and x is its state.
    """

    gains: jax.Array
    offsets: jax.Array
    covariances: jax.Array
    problem: Any = None

    def mean(self, x: jax.Array, t: Any = 0) -> jax.Array:
        """The best control, before clipping."""
        return _at(self.gains, t) @ jnp.asarray(x, float) + _at(self.offsets, t)

    def sample(self, key: Any, x: jax.Array, t: Any = 0) -> jax.Array:
        """A random control, before clipping."""
        law = self.mean(x, t), _at(self.covariances, t)
        return jax.random.multivariate_normal(as_key(key), *law, method="svd")

    def log_prob(self, u: jax.Array, x: jax.Array, t: Any = 0) -> jax.Array:
        """The log density of a control."""
        law = self.mean(x, t), _at(self.covariances, t)
        return jnp.asarray(jax.scipy.stats.multivariate_normal.logpdf(jnp.asarray(u, float), *law))

    def reset(self, key: jax.Array) -> jax.Array:
        """t = 0."""
        return jnp.int32(0)

    def act(
        self, memory: Any, key: Any, observation: Any, env_state: Any, greedy: bool = True
    ) -> tuple[jax.Array, jax.Array]:
        """A control within the bounds, and the next t."""
        x = _state(self.problem, observation, env_state)
        u = self.mean(x, memory) if greedy else self.sample(key, x, memory)
        if self.problem is not None and self.problem.bounds is not None:
            u = jnp.clip(u, *(_at(jnp.atleast_2d(limit), memory) for limit in self.problem.bounds))
        return _action(self.problem, u), memory + 1


def _at(sequence: jax.Array, t: Any) -> jax.Array:
    return sequence[jnp.minimum(t, len(sequence) - 1)]


def gaussian_policy(
    solution: Plan | Regulator, problem: Problem | None = None, *, temperature: Any = 1.0
) -> LinearGaussianPolicy:
    """The law in proportion to exp(-Q / temperature), around a solution of LQR or iLQR.

    Its mean is the feedback law, and its covariance is temperature Q_uu⁻¹. For a linear-quadratic
    problem it minimises the expected cost less temperature times the entropy.

    Args:
        problem: Gives the bounds, and is needed if the problem was made from an environment.
    """
    if solution.curvatures is None:
        raise TypeError("This plan has no feedback. Pass its controls to ilqr as a warm start.")
    gains, curvatures = solution.gains, solution.curvatures
    if isinstance(solution, Plan):
        offsets = solution.controls - jnp.einsum("tmn,tn->tm", gains, solution.states[:-1])
    else:
        offsets = solution.offsets
    if gains.ndim == 2:
        gains, offsets, curvatures = gains[None], offsets[None], curvatures[None]
    # One at a time: two large batches of LAPACK calls at once can deadlock jaxlib.
    inverses = jax.lax.map(inverse, curvatures)
    covariances = NON_NEGATIVE.cast("temperature", temperature) * inverses
    # Limits can hold an optimum in place where Q is not convex. Nothing is explored there.
    is_convex = jnp.isfinite(inverses).all((1, 2), keepdims=True)
    return LinearGaussianPolicy(gains, offsets, jnp.where(is_convex, covariances, 0), problem)
