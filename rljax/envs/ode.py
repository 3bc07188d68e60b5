"""`from_ode`: an environment from a differential equation, ordinary or stochastic."""

from collections.abc import Callable, Mapping
from typing import Any

from rljax.core.env import Env
from rljax.core.fields import POSITIVE


def from_ode(
    reset: Callable[..., Any],
    drift: Callable[..., Any],
    reward: Callable[..., Any],
    *,
    action_space: Any,
    dt: Any,
    diffusion: Callable[..., Any] | None = None,
    terminated: Callable[..., Any] | None = None,
    observe: Callable[..., Any] | None = None,
    params: Mapping[str, Any] | None = None,
    method: str = "rk4",
    substeps: int = 1,
    discount: float = 0.99,
    time_limit: int = 200,
) -> Env:
    """The differentiable environment dx = drift dt + diffusion dW, each action held for `dt`.

    Args:
        reset: `(key, params) -> x`, a vector.
        drift: `(x, action, t, params) -> dx/dt`, where t is the time since the episode began.
        reward: `(x, action, t, params) -> reward per unit of time`. A step earns its integral.
        dt: It becomes the parameter "dt".
        diffusion: `(x, action, t, params) ->` a number or [n], for independent noise in each
            coordinate, or [n, k], for k Brownian motions. Noise is added after each substep as in
            the Euler-Maruyama method, so the equation is read in Itô's sense.
        terminated: `(x, params) -> bool`, tested after each step.
        observe: `(x, params) -> observation`. By default x is observed.
        method: "euler", "heun", "ssp_rk3" or "rk4", taken `substeps` times in each step.

    >>> import rljax
    >>> env = from_ode(
    ...     lambda key, params: [1.0],
    ...     lambda x, u, t, params: u - x,
    ...     lambda x, u, t, params: -x @ x,
    ...     action_space=rljax.Box(-1, 1, (1,)),
    ...     dt=0.1,
    ... )
    >>> round(float(rljax.evaluate(lambda x: 0 * x, env, episodes=1)[0]), 4)
    -0.5
    """
    from rljax.envs.differential import DifferentialEnvironment, Equation

    equation = Equation(reset, drift, reward, diffusion, terminated, observe)
    params = {**(params or {}), "dt": POSITIVE.cast("dt", dt)}
    gymnax_env = DifferentialEnvironment(equation, action_space, params, method, substeps)
    return Env(gymnax_env, discount=discount).replace(time_limit=time_limit)
