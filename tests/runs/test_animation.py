import jax.numpy as jnp
import pytest

import rljax


def test_a_film_spans_the_episode_and_no_more():
    corridor, drawn = rljax.problems.gridworld("S......G"), []
    film = rljax.animate([1] * 8, corridor, frames=3, draw=lambda ax, s: drawn.append(int(s.state)))
    assert drawn == [0, 3, 6]
    assert film._repr_html_().count("data:image/png") == 3


@pytest.mark.parametrize(
    "name", ["forest", "Acrobot-v1", "CartPoleSwingUp-v0", "PendulumSwingUp-v0", "Catch-bsuite"]
)
def test_what_moves_is_seen_to_move(name):
    env = rljax.make(name)
    action = jnp.ones(env.action_space.shape) if isinstance(env.action_space, rljax.Box) else 0
    film = rljax.animate(lambda observation: action, env, frames=2, length=8)
    ax, pictures = film.animation._fig.axes[0], []
    for t in film.animation.new_frame_seq():
        film.animation._func(t)
        pictures.append(str([x.get_data() for x in ax.lines] + [x.get_array() for x in ax.images]))
    assert pictures[0] != pictures[1]
    assert "Animation" in film._repr_html_()
