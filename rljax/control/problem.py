"""An optimal control problem, the plan that solves it, and the checks that planners share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rljax.control import environments
from rljax.control.matrices import product
from rljax.core.checks import ConvergenceError, as_numbers, is_concrete, require
from rljax.core.env import Env
from rljax.core.gymnax_support import GRADIENTS_MEND
from rljax.core.struct import struct


@struct
class Problem:
    """Minimise Σ cost(x, u, t, params) + final_cost(x, params).

    Each step is x' = dynamics(x, u, t, params). States and controls are vectors, and t counts
    from 0.

    Attributes:
        params: Any pytree of arrays. New values do not compile again, while new functions do.
        bounds: `(low, high)` for the controls, each a number, [m] or [T, m], or None for no limit.
    """

    dynamics: Callable[..., Any]
    cost: Callable[..., Any]
    final_cost: Callable[..., Any] | None = None
    params: Any = None
    bounds: Any = None

    def __post_init__(self) -> None:
        if self.bounds is None:
            return
        if not hasattr(self.bounds, "__len__") or len(self.bounds) != 2:
            raise TypeError(f"bounds must be a pair (low, high), not {self.bounds!r:.80}.")
        low, high = (
            as_numbers("bounds", default if limit is None else limit).astype(float)
            for limit, default in zip(self.bounds, (-np.inf, np.inf), strict=True)
        )
        require(low <= high, "The lower bound", low, "must not exceed the upper")
        vars(self)["bounds"] = (jnp.asarray(low, float), jnp.asarray(high, float))

    @staticmethod
    def from_env(env: Env, final_cost: Any = None, *, key: Any = 0) -> "Problem":
        """The problem of maximising an environment's discounted return, within its action bounds.

        Planners then take the environment's state as `x0`. Nothing is earned after the episode
        terminates, and the time limit is ignored.

        Args:
            final_cost: `(env_state, env.params) -> cost`, the cost to go beyond the horizon.
            key: A random environment is planned for the one course of events that this gives.
        """
        model, bounds = environments.as_model(env, final_cost, key)
        functions = (environments.dynamics, environments.cost, environments.final_cost)
        return Problem(*functions, params=model, bounds=bounds)

    @property
    def env(self) -> Env | None:
        """The environment that `from_env` was given, if any."""
        return self.params.env if isinstance(self.params, environments.Model) else None

    def env_states(self, states: jax.Array) -> Any:
        """The environment's own states, with a leading axis, for the states of a plan."""
        return jax.vmap(self.params.unflatten)(states)

    def rollout(self, x0: Any, controls: Any) -> tuple[jax.Array, jax.Array]:
        """The states [T + 1, n] that these controls [T, m] lead through, and their total cost."""
        problem, x0, controls = prepare(self, x0, controls)
        path = follow(explicit(problem, x0, controls), x0, lambda x, u: u, controls)
        return path.states, path.cost


class Plan(NamedTuple):
    """A planner's result. Near it, the best control is controls[t] + gains[t] (x - states[t]).

    Attributes:
        states: [T + 1, n].
        controls: [T, m], within the bounds.
        gains: [T, m, n]. Zero for a control held at a limit, and from planners with no feedback.
        curvatures: [T, m, m], the Hessian of the cost to go in the control. None with no feedback.
    """

    states: jax.Array
    controls: jax.Array
    gains: jax.Array
    cost: jax.Array
    converged: jax.Array
    iterations: jax.Array
    curvatures: jax.Array | None = None


class Path(NamedTuple):
    """A trajectory, its cost, and how far rounding may have moved that."""

    states: jax.Array
    controls: jax.Array
    cost: jax.Array
    rounding: jax.Array

    def as_plan(self, converged: Any, iterations: Any) -> Plan:
        """A plan with no feedback."""
        gains = jnp.zeros((*self.controls.shape, self.states.shape[-1]))
        return Plan(self.states, self.controls, gains, self.cost, converged, iterations)


def steps_of(sequence: Any) -> jax.Array:
    """0, ..., T - 1, for a pytree of arrays [T, ...]."""
    return jnp.arange(len(jax.tree.leaves(sequence)[0]), dtype=jnp.int32)


def follow(problem: Any, x0: jax.Array, control: Callable[..., Any], inputs: Any) -> Path:
    """Run the dynamics of an explicit problem under u = control(x, inputs[t])."""

    def step(carry: Any, now: Any) -> Any:
        (x, cost, size), (t, given) = carry, now
        u = control(x, given)
        paid = problem.cost(x, u, t, problem.params)
        return (problem.dynamics(x, u, t, problem.params), cost + paid, size + abs(paid)), (x, u)

    start = (x0, jnp.zeros(()), jnp.zeros(()))
    (x, cost, size), (states, controls) = jax.lax.scan(step, start, (steps_of(inputs), inputs))
    final = problem.final_cost(x, problem.params)
    rounding = (8 + len(controls) ** 0.5) * jnp.finfo(x.dtype).eps * (size + abs(final))
    return Path(jnp.concatenate([states, x[None]]), controls, cost + final, rounding)


def prepare(problem: Problem, x0: Any, controls: Any) -> tuple[Problem, Any, Any]:
    """Check a planner's arguments, and make the start and the first guess real arrays.

    If the guess is a `Plan`, its feedback first carries it over to the new start.
    """
    if isinstance(controls, Plan):
        problem, x0, _ = prepare(problem, x0, controls.controls)
        return problem, x0, jax.lax.stop_gradient(_tracking(problem, x0, controls))
    if not isinstance(problem, Problem):
        raise TypeError(
            f"A planner takes a control.Problem, not {type(problem).__name__}. "
            "For an environment, use Problem.from_env(env)."
        )
    if problem.env is not None:
        x0 = problem.params.as_vector(x0)
    x0, controls = as_numbers("x0", x0), as_numbers("controls", controls)
    if x0.ndim != 1 or not x0.size:
        raise ValueError(f"x0 has shape {x0.shape}, but must be a vector. For a batch, use vmap.")
    if controls.ndim != 2 or not controls.size:
        raise ValueError(f"controls has shape {controls.shape}, but must be [horizon, controls].")
    for name, array in (("x0", x0), ("controls", controls)):
        if is_concrete(array):
            require(np.isfinite(array), name, array, "must be finite")
    for limit in problem.bounds or ():
        sizes = zip(limit.shape[::-1], controls.shape[::-1], strict=False)
        if limit.ndim > 2 or any(size not in (1, wanted) for size, wanted in sizes):
            raise ValueError(f"Bounds of shape {limit.shape} do not fit controls {controls.shape}.")
    dtype = jnp.result_type(float)
    return problem, x0.astype(dtype), controls.astype(dtype)


@jax.jit
def _tracking(problem: Problem, x0: jax.Array, plan: Plan) -> jax.Array:
    known = explicit(problem, x0, plan.controls)
    inputs = (plan.states[:-1], plan.controls, plan.gains, known.bounds)
    return follow(known, x0, feedback, inputs).controls


def feedback(x: jax.Array, law: tuple[Any, ...]) -> jax.Array:
    """u + gain (x - reference) within the bounds, for `(reference, u, gain, bounds)`."""
    reference, u, gain, bounds = law
    u = u + product(gain, x - reference)
    return u if bounds is None else jnp.clip(u, *bounds)


def require_gradients(problem: Problem, planner: str) -> None:
    """Refuse an environment whose gradients would be silently zero."""
    if problem.env is not None and not problem.env.is_differentiable:
        raise TypeError(
            f"{planner} needs gradients, and {problem.env.name} has none. "
            f"Use a sampling planner such as mppi. Or: {GRADIENTS_MEND}"
        )


@struct
class Explicit:
    """A problem whose functions close over nothing, with checked shapes and bounds [T, m]."""

    dynamics: Callable[..., Any]
    cost: Callable[..., Any]
    final_cost: Callable[..., Any]
    params: Any
    bounds: Any

    def clip(self, controls: jax.Array) -> jax.Array:
        """The nearest controls within the bounds."""
        return controls if self.bounds is None else jnp.clip(controls, *self.bounds)


def explicit(problem: Problem, x0: jax.Array, controls: jax.Array) -> Explicit:
    """Move all that the functions close over into `params`, where a derivative rule sees it."""
    constants = {}

    def convert(name: str, shape: tuple[int, ...], *example: Any) -> Callable[..., Any]:
        function: Any = getattr(problem, name) or (lambda x, params: 0.0)

        def checked(*arguments: Any) -> jax.Array:
            result = jnp.asarray(function(*arguments, problem.params), float)
            if result.shape != shape and not result.size == np.prod(shape) == 1:
                wanted = f"a state of shape {shape}" if shape else "one number"
                raise ValueError(f"{name} must return {wanted}, but gave shape {result.shape}.")
            return result.reshape(shape)

        closed = jax.make_jaxpr(checked)(*example)
        jaxpr, constants[name] = closed.jaxpr, closed.consts
        return lambda *args: jax.core.eval_jaxpr(jaxpr, args[-1][name], *args[:-1])[0]

    stage = (x0, controls[0], jnp.int32(0))
    functions = convert("dynamics", x0.shape, *stage), convert("cost", (), *stage)
    bounds = jax.tree.map(lambda limit: jnp.broadcast_to(limit, controls.shape), problem.bounds)
    return Explicit(*functions, convert("final_cost", (), x0), constants, bounds)


def raise_unless_converged(plan: Plan, planner: str, tol: Any, max_iterations: Any) -> None:
    """Name the cause, if the flag is concrete and false."""
    if not is_concrete(plan.converged) or np.asarray(plan.converged):
        return
    cost = jax.lax.stop_gradient(plan.cost)
    if not np.isfinite(cost):
        cause = f"the cost is {cost}. Check the functions, or start from steadier controls"
    elif plan.iterations >= max_iterations:
        cause = f"the cost is {cost:.7g} after max_iterations={max_iterations}. Raise it"
        cause += ", or check that the cost has a minimum"
    else:
        cause = f"no step lowers the cost of {cost:.7g}. Check that the functions are smooth"
        cause += "" if tol is None else ", raise tol"
        if cost.dtype == np.float32:
            cause += ', or call jax.config.update("jax_enable_x64", True) first'
    raise ConvergenceError(f"{planner} did not converge: {cause}. throw=False returns the flag.")


def check_tolerance(tol: Any) -> None:
    """Refuse a tolerance that is not positive, or that the working precision cannot resolve."""
    if tol is None:
        return
    require(as_numbers("tol", tol) > 0, "tol", tol, "must be positive")
    dtype = jnp.result_type(float)
    mend = ', or call jax.config.update("jax_enable_x64", True)' if dtype == np.float32 else ""
    rule = f"{dtype} cannot resolve so little. Raise it or leave it out{mend}"
    require(tol >= float(np.finfo(dtype).eps) / 10, "tol", tol, rule)
