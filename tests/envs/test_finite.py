"""The finite problems against values that were computed independently, in NumPy."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import dp, problems

KNOWN = json.loads(Path(__file__).with_name("finite_values.json").read_text())


def close(found, expected):
    assert_allclose(np.ravel(found), np.ravel(expected), rtol=0, atol=1e-9)


def epsilon_greedy(q, epsilon=0.1):
    best = np.asarray(q >= q.max(-1, keepdims=True) - 1e-9)
    return epsilon / q.shape[-1] + (1 - epsilon) * best / best.sum(-1, keepdims=True)


def test_inventories(x64):
    for name in ("inventory_poisson", "puterman_inventory"):
        mdp, known = rljax.make(name), KNOWN[name]
        discounted, average = rljax.solve(mdp), dp.average_reward(mdp)
        close(discounted.values, known["V_gamma09"])
        assert_allclose(average.gain, known["gain"], atol=1e-9)
        assert discounted.policy.tolist() == known["policy_gamma09"]
        assert average.policy.tolist() == known["policy_average"]
    close(average.bias - average.bias[0], known["bias_h0_zero"])
    finite = dp.finite_horizon(mdp.replace(discount=1), 3)
    close(finite.values, known["finite_V"])
    assert finite.policy.tolist() == known["finite_policy"]


def test_wikipedia_and_forest(x64):
    mdp, known = problems.wikipedia_mdp(), KNOWN["wikipedia_mdp"]
    solution, average = dp.q_iteration(mdp), dp.average_reward(mdp)
    close(solution.values, known["V"])
    close(solution.q_values, known["Q"])
    close(dp.q_iteration(mdp.replace(discount=0.99)).values, known["V_gamma099"])
    close(average.gain, [known["gain"]] * 3)
    assert solution.policy.tolist() == average.policy.tolist() == known["policy"]
    values = np.asarray(dp.iterates(mdp, 70).values)
    sweeps = 1 + np.argmax(abs(np.diff(values, axis=0)).max(1) < 1e-3)
    assert sweeps == known["VI_sweeps"]
    close(values[sweeps], known["VI_stopped_at_1e_3"])

    mdp, known = problems.forest(), KNOWN["forest"]
    solution, finite = rljax.solve(mdp), dp.finite_horizon(mdp, 3)
    close(solution.values, known["V_gamma09"])
    close(rljax.solve(mdp.replace(discount=0.96)).values, known["V_gamma096"])
    close(finite.values, known["finite_V_gamma09"])
    close(dp.average_reward(mdp).gain, [known["gain"]] * 3)
    assert [solution.policy.tolist(), finite.policy.tolist()] == [
        known["policy"],
        known["finite_policy"],
    ]


def test_gridworld_and_maze(x64):
    mdp, known = problems.gridworld_5x5(), KNOWN["gridworld_5x5"]
    close(dp.iterates(mdp, 300).values[-1], known["V_star"])
    close(dp.evaluate_policy(mdp, np.full((25, 4), 0.25)), known["V_random"])
    maze = problems.dyna_maze()
    close(rljax.solve(maze).values[maze.index(row=2, column=0)], KNOWN["dyna_maze"]["V_start"])


def test_jacks_car_rental(x64):
    known = KNOWN["jacks_car_rental"]
    path = jax.device_get(
        dp.iterates(problems.jacks_car_rental(), 6, "policy_iteration", start=np.full(441, 5))
    )
    close(path.values[-1], known["V"])
    close(path.policy[-1] - 5, known["policy"])
    assert np.diff(path.policy, axis=0).any(1).sum() == known["improvements"]
    close(np.diff(np.sort(path.q_values[-1])[:, -2:]).min(), known["min_action_gap"])


def test_gambler_as_a_batch(x64):
    solution = rljax.solve(problems.gambler(heads=[0.25, 0.4, 0.55]))
    for values, heads in zip(np.asarray(solution.values), (0.25, 0.4, 0.55), strict=True):
        close(values[:100], KNOWN["gambler"][f"V_p{heads}"][:100])
    assert solution.error_bound.max() < 1e-9


def test_cliff_and_wind(x64):
    cliff, known = problems.cliff_walking(), KNOWN["cliff_walking"]
    values = rljax.solve(cliff).values
    close(values[36], known["V_start"])
    exploring = epsilon_greedy(dp.q_values(cliff, values))
    close(dp.expected_return(cliff, exploring), known["eps_greedy_on_Qstar_return"])
    for _ in range(8):
        exploring = epsilon_greedy(dp.action_values(cliff, exploring))
    close(dp.expected_return(cliff, exploring), known["best_eps_soft_return"])
    close(
        dp.regret(cliff, np.eye(4)[exploring.argmax(-1)]), known["best_eps_soft_greedy_path"] - 13
    )
    with pytest.raises(rljax.ConvergenceError, match="never ends from state 0"):
        dp.evaluate_policy(cliff, np.eye(4)[[0] * 48])

    windy, known = problems.windy_gridworld(), KNOWN["windy_gridworld"]
    best = dp.iterates(windy, 40).q_values[-1]
    close(-best[30].max(), known["steps"])
    close(-dp.expected_return(windy, epsilon_greedy(best)), known["eps_greedy_on_Qstar_steps"])
    close(-dp.iterates(windy.replace(king_moves=True), 40).values[-1, 30], known["king_steps"])


@pytest.mark.parametrize("name", ["frozenlake_4x4", "taxi"])
def test_toy_text(name, x64):
    mdp, known, discounts = rljax.make(name), KNOWN[name], (0.9, 0.95, 0.99, 1)
    values = np.asarray(rljax.solve(mdp.replace(discount=discounts)).values)
    close(values @ mdp.initial, [known[f"start_value_gamma_{g}"] for g in discounts])
    close(values[2], known["V_gamma_0.99"])
    finite = dp.finite_horizon(mdp.replace(discount=1), mdp.time_limit)
    close(finite.values[0] @ mdp.initial, known[f"start_value_horizon_{mdp.time_limit}"])


def test_learning_problems(x64):
    close(rljax.solve(problems.random_walk()).values, KNOWN["random_walk_19"]["V"])
    bias = problems.maximization_bias()
    close(dp.iterates(bias, 2).q_values[-1, 0, :2], [-0.1, 0])
    close(np.std(bias.outcome_rewards[:, 0, 1]), 1)

    mdp, features = problems.baird(), problems.baird_features()
    visits = np.asarray(dp.stationary_distribution(mdp, np.tile([6 / 7, 1 / 7], (7, 1))))
    following = np.asarray(dp.induced_chain(mdp, np.ones(7, int)).transitions) @ features
    drift = features.T * visits @ (features - 0.99 * following)
    close(np.linalg.eigvals(drift).real.min(), KNOWN["baird"]["min_real_eigenvalue_of_A"])
    weights = np.linalg.matrix_power(np.eye(8) - 0.01 * drift, 1000) @ [1, 1, 1, 1, 1, 1, 10, 1]
    close(weights, KNOWN["baird"]["w_after_1000_expected_sweeps"])


def test_cancer_in_every_variant(x64):
    known = KNOWN["maass_kim_cancer"]
    mdp = problems.maass_kim_cancer(
        side_effect_reward=np.eye(7)[5] / 4, tumour_reward=np.eye(7)[6] / 4
    )
    outcome = problems.cancer_terminal_reward(
        [0.5, 0.5, 0.5, 1 / 3, 2 / 3, 0.5, 0.5], [2, 1.5, 3, 2, 2, 2, 2]
    )
    values = np.asarray(dp.finite_horizon(mdp, 3, outcome).values)
    close(values[0, 0], known["V1"])
    q = np.asarray(dp.q_values(mdp, values[:, 1:].swapaxes(0, 1))).swapaxes(0, 1)
    maps = np.array(list(" 12a3cb*"))[(q >= q.max(-1, keepdims=True) - 1e-9) @ [1, 2, 4]]
    assert "".join(maps[0].ravel()) == "".join(np.ravel(known["policy"]))
    for found, counts in zip(
        maps.reshape(7, 3, 2, 11, 11), known["action_counts_h0"].values(), strict=True
    ):
        assert {mark: (found[:, 0, :10, :10] == mark).sum() for mark in counts} == counts


def test_epidemic():
    mdp = problems.epidemic()
    start = mdp.index((95, 5))
    infected = np.array(mdp.labels.states.levels[0])[:, 1]
    assert -dp.finite_horizon(mdp, 30).values[0, start] == pytest.approx(2.43488, abs=1e-4)
    rules = np.stack([0 * infected, 2 * (infected >= 1)])
    assert_allclose(
        -dp.evaluate_finite_horizon(mdp, rules, horizon=30)[:, 0, start], [13.946, 2.475], atol=1e-3
    )


@pytest.mark.parametrize(
    ("build", "name", "values"),
    [
        (problems.gridworld, "slip", [0.1, 0.2]),
        (lambda **kw: problems.inventory_poisson(4, **kw), "mean_demand", [1.0, 2.0]),
        (lambda **kw: problems.jacks_car_rental(3, 1, **kw), "requests", [[1.0, 2.0], [2.0, 1.0]]),
        (lambda **kw: problems.epidemic(4, 1, **kw), "contact_rate", [1.0, 2.0]),
        (lambda **kw: problems.garnet(6, 2, **kw), "ending", [0.1, 0.2]),
    ],
)
def test_parameters_batch_trace_and_replace(build, name, values):
    batch, lone = build(**{name: values}), build().replace(**{name: values[1]})
    traced = jax.jit(lambda x: build(**{name: x}))(np.array(values[1]))
    for many, one, other in zip(*map(jax.tree.leaves, (batch, lone, traced)), strict=True):
        assert_allclose(np.asarray(many)[1], one, atol=1e-5)
        assert_allclose(other, one, atol=1e-4)


def test_random_problems_and_bad_parameters():
    batch = problems.garnet(5, 2, 5, seed=[3, 4])
    assert (np.sort(batch.successors, 1) == np.arange(5)[:, None, None]).all()
    assert_array_equal(batch.rewards[1], problems.garnet(5, 2, 5, seed=4).rewards)
    assert_allclose(problems.random_dense(ending=0.25).ending, 0.25, atol=1e-6)
    assert problems.forest(time_limit=7).replace(discount=0.5).replace(fire=0.3).time_limit == 7
    with pytest.raises(TypeError, match="Did you mean 'fire'"):
        rljax.make("forest", fires=0.1)
    with pytest.raises(ValueError, match=r"slip is 0.6"):
        problems.gridworld(slip=0.6)
    with pytest.raises(ValueError, match=r"layout\[0, 1\] is \?"):
        problems.gridworld("S?G")


def test_a_sweep_varies_a_parameter_of_a_named_problem():
    result = rljax.sweep(
        rljax.QLearning(), "gridworld", {"env.step_reward": [-1, -2]}, seeds=1, steps=5000
    )
    assert result.data["final_return"].values.ravel().tolist() == [-5, -10]
