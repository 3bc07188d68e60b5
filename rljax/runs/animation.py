"""`animate`: one episode as a film, which plays inline in a notebook."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rljax.core.checks import as_size
from rljax.core.mdp import MDP
from rljax.dp.plots import mark_state
from rljax.runs.evaluation import simulate
from rljax.runs.inputs import as_environment


class Film:
    """Plays in a notebook. `animation` is matplotlib's, so `animation.save("a.gif")` writes it."""

    def __init__(self, animation: Any) -> None:
        self.animation = animation

    def _repr_html_(self) -> str:
        return self.animation.to_jshtml(default_mode="once")


def animate(
    policy: Any,
    env: Any,
    *,
    draw: Callable[[Any, Any], Any] | None = None,
    frames: int = 50,
    **options: Any,
) -> Film:
    """One episode, in at most `frames` evenly spaced pictures of the states in which it acted.

    Grids, cart-poles, pendulums, Acrobot and the mountain cars are drawn as such. Of any other
    environment the observation is shown, as a curve or an image.

    Args:
        draw: `(ax, state)`, to draw one state of the environment on matplotlib axes.
        options: `seed=`, `greedy=` and `length=`, as for `simulate`.
    """
    from matplotlib.animation import FuncAnimation
    from matplotlib.figure import Figure

    env, frames = as_environment(env), as_size("frames", frames)
    path = jax.tree.map(lambda x: x[0], jax.device_get(simulate(policy, env, **options)))
    times = np.unique(np.linspace(0, path.valid.sum() - 1, frames).round().astype(int))
    earned = np.cumsum(path.rewards) - path.rewards
    scene = draw or _scene(env)
    pictures = path.states if scene else jax.tree.leaves(path.observations)[0]
    figure = Figure((4.8, 3.2), dpi=80)
    ax = figure.subplots()

    def paint(t: int) -> None:
        (scene or _observation)(ax, jax.tree.map(lambda x: x[t], pictures))

    # All frames laid over each other give limits that hold still.
    for t in times:
        paint(t)
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}

    def frame(t: int) -> Any:
        ax.clear()
        paint(t)
        ax.set(title=f"step {t}, return {earned[t]:.4g}", **limits)

    return Film(FuncAnimation(figure, frame, times, interval=100))


def _scene(env: Any) -> Callable[[Any, Any], Any] | None:
    if isinstance(env, MDP):
        return lambda ax, state: mark_state(env, int(state.state), ax)
    if getattr(env, "is_external", False):
        return None
    scenes: dict[str, Callable[[Any, Any], Any]] = {
        "CartPole-v1": lambda ax, s: _arm(ax, [s.theta], cart=s.x),
        "CartPoleSwingUp-v0": lambda ax, s: _arm(ax, [s.value[1]], cart=s.value[0]),
        "Pendulum-v1": lambda ax, s: _arm(ax, [-s.theta]),
        "PendulumSwingUp-v0": lambda ax, s: _arm(ax, [s.value[0]]),
        "Acrobot-v1": lambda ax, s: _arm(ax, np.pi - np.cumsum([s.joint_angle1, s.joint_angle2])),
        "MountainCar-v0": _hill,
        "MountainCarContinuous-v0": _hill,
    }
    return scenes.get(getattr(env, "name", ""))


def _arm(ax: Any, angles: Any, cart: Any = None) -> None:
    """Rods of length 1, end to end, at angles clockwise from upright."""
    x = np.cumsum([0 if cart is None else cart, *np.sin(angles)])
    y = np.cumsum([0, *np.cos(angles)])
    reach = 1.1 * len(angles)
    ax.update_datalim([(-reach, -reach), (reach, reach)])
    if cart is not None:
        ax.plot([-2.4, 2.4], [0, 0], color="0.7")
        ax.plot(cart, 0, "s", color="0.3", markersize=16)
    ax.plot(x, y, "o-", color="C0", linewidth=4)
    ax.set_aspect("equal")


def _hill(ax: Any, state: Any) -> None:
    road = np.linspace(-1.2, 0.6, 60)
    ax.plot(road, np.sin(3 * road), color="0.5")
    ax.plot(state.position, np.sin(3 * state.position), "o", color="C0", markersize=12)


def _observation(ax: Any, observation: np.ndarray) -> None:
    if observation.ndim < 2:
        ax.plot(np.atleast_1d(observation), ".-", color="C0")
        return
    channels = observation.reshape(*observation.shape[:2], -1)
    ax.imshow(channels @ np.arange(1, channels.shape[-1] + 1), aspect="auto")
