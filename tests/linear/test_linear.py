import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize

import rljax
from rljax import dp, features
from rljax.linear.encoding import Encoding

POINT = jnp.array([0.25, 0.5])


def test_features_by_hand():
    np.testing.assert_allclose(features.Affine()(POINT), [1, -0.5, 0])
    cosines = np.cos(np.pi * np.array([0, 0.5, 0.25, 0.75]))
    np.testing.assert_allclose(features.Fourier(1)(POINT), cosines, atol=1e-6)
    np.testing.assert_allclose(features.Radial(2, 1)(POINT[:1]), [1, np.exp(-0.5)], rtol=1e-6)
    np.testing.assert_allclose(features.Wavelets(2)(POINT[:1]), [1, 1, -np.sqrt(2), 0], atol=1e-6)


@pytest.mark.parametrize("name", ["haar", "db3"])
def test_wavelets_are_orthonormal(name):
    table = jax.vmap(features.Wavelets(3, name))((jnp.arange(512)[:, None] + 0.5) / 512)
    np.testing.assert_allclose(table.T @ table / 512, np.eye(8), atol=1e-5)


@pytest.mark.parametrize("dimensions", [1, 8])
def test_tiles_are_shared_in_proportion_to_nearness(dimensions):
    tiles = features.TileCoding(tilings=8, tiles=4)
    points = jnp.full((3, dimensions), 0.3).at[:, 0].add(jnp.array([0, 1 / 16, 0.3]))
    here, near, far = (set(row.tolist()) for row in jax.vmap(tiles.active)(points))
    assert (len(here), len(here & near), len(here & far)) == (8, 6, 0)
    assert max(here) < tiles.size(dimensions)


def test_tiles_in_many_dimensions_are_the_same_in_a_loop_as_written_out(monkeypatch, precision):
    point = jax.numpy.asarray(np.random.default_rng(0).random(20))
    looped = rljax.features.TileCoding().active(point)
    monkeypatch.setattr(rljax.features, "UNROLL_LIMIT", 20)
    np.testing.assert_array_equal(looped, rljax.features.TileCoding().active(point))


def test_unbounded_observations_stay_apart_inside_the_cube():
    scale = Encoding.of(rljax.make("CartPole-v1"), features.Fourier()).scale
    slow, fast = (scale(jnp.array([0, speed, 0, 0]))[1] for speed in (1.5, 3.0))
    assert 0.5 < slow < fast < 1


@pytest.mark.parametrize("norm", ["l1", "sup"])
def test_projections_match_a_linear_program(norm, precision):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table, targets = rng.normal(size=(40, 5)), 100 * rng.standard_t(2, 40)
        table[:, 4] = table[:, 3] if seed % 2 else table[:, 4]
        bounds = -np.ones((40, 1)) if norm == "sup" else -np.eye(40)
        program = scipy.optimize.linprog(
            np.r_[np.zeros(5), np.ones(bounds.shape[1])],
            np.block([[table, bounds], [-table, bounds]]),
            np.r_[targets, -targets],
            bounds=(None, None),
        )
        errors = abs(table @ rljax.project(table, targets, norm) - targets)
        found = errors.max() if norm == "sup" else errors.sum()
        assert found == pytest.approx(program.fun, rel=1e-7 if precision else 1e-4)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (rljax.approximate_value_iteration, {"norm": "sup", "iterations": 60}),
        (rljax.approximate_value_iteration, {"samples": 9, "iterations": 5}),
        (rljax.approximate_policy_iteration, {"norm": "l1"}),
    ],
)
def test_the_bound_holds_and_exact_features_give_the_optimum(solver, options):
    for seed in range(12):
        mdp = rljax.problems.garnet(12, 3, 2, seed=seed, discount=[0.3, 0.6, 0.85][seed % 3])
        table = np.random.default_rng(seed).normal(size=(12, 12))
        is_exact = seed > 8 and "samples" not in options
        table[:, 0], table[:, 12 if is_exact else 2 + seed % 6 :] = 1, 0
        found = solver(mdp, table, **options)
        loss = (rljax.solve(mdp).values - dp.evaluate_policy(mdp, found.policy)).max()
        assert loss <= found.error_bound + 1e-4
        assert "samples" in options or loss <= found.limit_bound + 1e-4
        assert not is_exact or found.error_bound < 0.05


def test_lstd_and_td_find_the_projected_fixed_point():
    mdp, policy = rljax.problems.random_dense(8, 2, seed=3, discount=0.8), np.full((8, 2), 0.5)
    table = np.random.default_rng(0).uniform(size=(8, 3))
    moves, rewards = map(np.asarray, dp.induced_chain(mdp, policy))
    law = np.asarray(dp.stationary_distribution(mdp, policy))

    def fixed_point(td_lambda):
        traces = table.T * law @ np.linalg.inv(np.eye(8) - 0.8 * td_lambda * moves)
        return np.linalg.solve(traces @ (table - 0.8 * moves @ table), traces @ rewards)

    def learnt(algo):
        return algo.value_function(rljax.train(algo, mdp, steps=200_000).state, mdp)(np.arange(8))

    assert abs(table @ (fixed_point(0) - fixed_point(0.9))).max() > 0.3
    for td_lambda in (0, 0.9):
        found = learnt(rljax.LSTD(features=table, td_lambda=td_lambda))
        np.testing.assert_allclose(found, table @ fixed_point(td_lambda), atol=0.04)
    np.testing.assert_allclose(
        learnt(rljax.SemiGradientTD(features=table)), table @ fixed_point(0), atol=0.05
    )
    sweeps = rljax.expected_td(mdp, table, policy, learning_rate=1, sweeps=2000, distribution=law)
    np.testing.assert_allclose(sweeps[-1], fixed_point(0), atol=1e-3)


def test_bairds_weights_diverge_as_published():
    mdp, table = rljax.problems.baird(), rljax.problems.baird_features()
    start = [1, 1, 1, 1, 1, 1, 10, 1]
    sweeps = rljax.expected_td(mdp, table, [1] * 7, learning_rate=0.01, sweeps=1000, params=start)
    np.testing.assert_allclose(sweeps[-1], [114.43372] * 6 + [6.85003, 335.00121], rtol=1e-4)


def test_a_network_learns_action_values():
    mdp = rljax.problems.random_dense(4, 2, seed=5, discount=0.5)
    algo = rljax.SemiGradientQLearning(
        hidden_sizes=(8,), optimizer=optax.adam, exploration=rljax.UniformRandom()
    )
    found = rljax.train(algo, mdp, steps=30_000).policy.action_values(np.arange(4))
    np.testing.assert_allclose(found, dp.q_values(mdp, rljax.solve(mdp).values), atol=0.06)


def test_tile_coded_sarsa_climbs_the_mountain_and_its_policy_can_be_saved(tmp_path):
    env = rljax.make("MountainCar-v0")
    policy = rljax.train(rljax.SemiGradientSARSA(), env, steps=200_000, seed=7).policy
    rljax.save_policy(policy, tmp_path / "policy")
    assert rljax.evaluate(rljax.load_policy(tmp_path / "policy"), env, episodes=20).mean() > -160


def test_bad_input_names_its_cause():
    mdp = rljax.problems.forest()
    with pytest.raises(ValueError, match="2 rows, but the environment has 3"):
        rljax.approximate_value_iteration(mdp, np.eye(2))
    with pytest.raises(ValueError, match="Unknown norm 'max'"):
        rljax.approximate_value_iteration(mdp, np.eye(3), norm="max")
    with pytest.raises(ValueError, match="discount is 1"):
        rljax.approximate_policy_iteration(mdp.replace(discount=1), np.eye(3))
    with pytest.raises(ValueError, match="orthogonal wavelet"):
        features.Wavelets(wavelet="bior2.2")
    with pytest.raises(ValueError, match="use SemiGradientTD"):
        rljax.train(rljax.LSTD(features=features.TileCoding()), "CartPole-v1", steps=1)
