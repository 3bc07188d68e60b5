from types import SimpleNamespace

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import rljax
from rljax import MDP, dp
from tests.references import random_tables

TABLES = random_tables(3, 1, states=5, discounts=(0.9,)).member(0)
P, R, MASK = TABLES.probabilities, TABLES.rewards, TABLES.mask
PROBE = np.arange(5.0) ** 2


def assert_same_model(mdp, rewards=R, mask=MASK):
    assert_allclose(
        dp.q_values(mdp, PROBE), np.where(mask, rewards + 0.9 * P @ PROBE, -np.inf), rtol=1e-5
    )


def test_scipy_and_quantecon_layouts():
    forbidding, (states, actions) = np.where(MASK, R, -np.inf), np.nonzero(MASK)
    assert_same_model(MDP.from_scipy(scipy.sparse.csc_matrix(P.reshape(15, 5)), forbidding, 0.9))
    pairs = {"Q": scipy.sparse.csr_array(P[MASK][::-1]), "R": R[MASK][::-1], "beta": 0.9}
    assert_same_model(
        MDP.from_quantecon(
            SimpleNamespace(**pairs, s_indices=states[::-1], a_indices=actions[::-1])
        )
    )
    assert_same_model(
        MDP.from_quantecon(SimpleNamespace(Q=P, R=forbidding, beta=0.9, s_indices=None))
    )
    with pytest.raises(ValueError, match="listed once"):
        MDP.from_scipy(np.eye(2), [0, 0], states=[0, 0], actions=[0, 0])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_mdptoolbox_layout(form):
    matrices = [form(matrix) for matrix in P.swapaxes(0, 1)]
    paid = np.random.default_rng(0).random((3, 5, 5))
    assert_same_model(MDP.from_mdptoolbox(matrices, R, 0.9), mask=True)
    assert_same_model(MDP.from_mdptoolbox(matrices, R[:, 0], 0.9), R[:, :1], True)
    assert_same_model(
        MDP.from_mdptoolbox(matrices, list(map(form, paid)), 0.9),
        (P * paid.swapaxes(0, 1)).sum(-1),
        True,
    )


def test_a_labelled_table_of_costs():
    rows = [
        ("good", "run", "good", 0.75, 0),
        ("good", "run", "worn", 0.25, 4),
        ("worn", "run", "worn", 1, 5),
        ("worn", "sell", "gone", 1, 3),
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "cost"])
    mdp = MDP.from_pandas(table, 0.8, columns={"reward": "cost"}, minimize=True, initial="good")
    found = mdp.table(rljax.solve(mdp))
    assert found.loc["worn", "action"] == "sell"
    assert_allclose(found.loc[["good", "worn", "gone"], "cost"], [4, 3, 0], atol=1e-4)
    assert mdp.initial[mdp.index("good")] == 1
    with pytest.raises(ValueError, match="state=good, action=run sum to 0.25"):
        MDP.from_pandas(table[1:], columns={"reward": "cost"})
    with pytest.raises(ValueError, match="Unknown column 'reward'"):
        MDP.from_pandas(table)


def test_logged_steps_give_frequencies():
    log = [[0, 0, 0, 0, 1], [0, 0, 0, 1, 1], [1, 2, 6, 5, 7], [1, 1, 0, 2, 0], [0, 0, 0, 0, 1]]
    q = dp.q_values(MDP.from_transitions(*log, discount=1), [30, 60, 90])
    assert_allclose(q, [[3 + 50, 5], [-np.inf, 7], [0, 0]], rtol=1e-6)
    with pytest.raises(ValueError, match=r"next_states\[3\] is 2"):
        MDP.from_transitions(*log, num_states=2)


def inventory(price=8, law=(0.25, 0.5, 0.25), floor=0):
    def step(stock, order):
        cost = (4 + 2 * order if order else 0) + stock + order
        for demand, chance in enumerate(law):
            left = max(stock + order - demand, floor)
            yield chance, {"stock": left}, cost - price * (stock + order - left)

    return MDP.from_function(
        step,
        {"stock": 4},
        {"order": 4},
        1,
        allowed=lambda stock, order: stock + order <= 3,
        minimize=True,
    )


def test_a_plain_function_gives_labelled_costs_and_gradients():
    mdp = inventory()
    table = mdp.table(dp.finite_horizon(mdp, 3))
    assert table.index.names == ["period", "stock"]
    assert table.loc[(0, 0)].tolist() == [-4.1875, 3]
    assert jax.grad(lambda price: inventory(price).rewards[1, 0])(8.0) == 0.75
    assert inventory(np.array([7, 8, 9])).batch_shape == (3,)
    with pytest.raises(
        ValueError, match=r"step\(stock=0, order=0\) leads to stock=-1.*off the grid"
    ):
        inventory(floor=-1)
    with pytest.raises(ValueError, match=r"step\(stock=0, order=0\) sum to 0.75"):
        inventory(law=(0.25, 0.5))
    with pytest.raises(TypeError, match="step must return"):
        MDP.from_function(lambda state, action: 0, 2, 2)


def test_variables_may_be_words_and_inexact_numbers():
    def step(level, mode, action):
        return (min(level + 0.1, 0.3), "on" if action == "flip" else mode), level

    mdp = MDP.from_function(
        step, {"level": [0.3, 0.2, 0.1], "mode": ["off", "on"]}, ["keep", "flip"]
    )
    assert mdp.successors[0, 1, mdp.index(level=0.2, mode="off")] == mdp.index(level=0.3, mode="on")


def test_a_discretised_mountain_car_reaches_the_goal():
    env = rljax.make("MountainCar-v0")
    grid = {"position": np.linspace(-1.2, 0.6, 120), "velocity": np.linspace(-0.07, 0.07, 120)}
    mdp = MDP.from_env(env, grid)
    returns = rljax.evaluate(mdp.labels.policy(rljax.solve(mdp).policy), env, episodes=32)
    assert returns.mean() > -110
    with pytest.raises(ValueError, match="leaves out the state's.*velocity"):
        MDP.from_env(env, {"position": grid["position"]})


def test_interpolation_keeps_the_mean_of_a_linear_system():
    env = rljax.Env.from_functions(
        lambda key, params: jax.numpy.zeros(2),
        lambda key, x, push, params: (0.4 * x[::-1] + push, x[0], False),
        action_space=rljax.Box(-1, 1, (2,)),
        discount=1,
    )
    mdp = MDP.from_env(env, {"y": [-1, 0, 0.3, 1], "x": [-1, 1]}, [[0, 0.1], [0.2, 0]])
    y, x = mdp.labels.states.columns().values()
    assert_allclose(dp.q_values(mdp, y), (y + 0.4 * x)[:, None] + [0, 0.2], atol=1e-6)


def test_a_grid_shows_values_arrows_and_walls():
    mdp = rljax.problems.gridworld("S#G ...")
    ax = dp.plot_grid(mdp, np.arange(6), [2, 0, 0, 1, 1, 0])
    assert ax.images[0].get_array().tolist() == [[0, None, None], [3, 4, 5]]
    assert np.sign([ax.collections[0].U, ax.collections[0].V]).tolist() == [
        [0, 1, 1, 0],
        [1, 0, 0, -1],
    ]
    with pytest.raises(ValueError, match="two state variables"):
        dp.plot_grid(rljax.problems.forest(), np.zeros(3))
    plt.close("all")
