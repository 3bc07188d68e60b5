import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import rljax
from rljax.runs.history import History
from tests.references import toy_text

ALGO = rljax.QLearning(learning_rate=0.5, rollout_length=100)


@pytest.fixture(scope="module")
def lake():
    return toy_text("FrozenLake-v1")


@pytest.fixture(scope="module")
def result(lake):
    grid = {"learning_rate": [0, 0.2], "env.discount": [0.9, 0.99], "rollout_length": [100, 300]}
    return rljax.sweep(ALGO, lake, grid, seeds=3, steps=20_000)


def test_results_are_labelled(result):
    dims = ("learning_rate", "env.discount", "rollout_length", "seed")
    assert result.data["final_return"].dims == dims
    assert result.data["episode_return"].dims == (*dims, "step")
    assert result.data["steps"].max(["learning_rate", "env.discount", "seed"]).values.tolist() == [
        20_000,
        20_100,
    ]
    assert result.best()["learning_rate"] == 0.2
    assert len(result.plot().lines) == 8


def test_summary_gives_students_interval(result):
    returns = result.data["final_return"].values[1, 1, 0]
    expected = stats.ttest_1samp(returns, 0).confidence_interval()
    np.testing.assert_allclose(result.summary().loc[0.2, 0.99, 100][["low", "high"]], expected)


def test_a_member_equals_train_and_unroll(result, lake):
    member = result.run({"env.discount": 0.9}, learning_rate=0.2, rollout_length=100, seed=2)
    run = rljax.train(member.algo, lake.replace(discount=0.9), steps=20_000, seed=2)
    np.testing.assert_array_equal(member.policy.q_values, run.policy.q_values)
    start = run.algo.init(jax.random.split(jax.random.key(2))[0], run.env)
    state, metrics = rljax.unroll(run.algo, run.env, start, 200)
    np.testing.assert_array_equal(state.q_values, run.state.q_values)
    np.testing.assert_allclose(run.history["td_error"], metrics["td_error"], rtol=1e-6)


def test_new_numbers_do_not_compile(result, lake, no_compilation):
    rljax.train(ALGO, lake, steps=100)
    with no_compilation():
        rljax.train(ALGO.replace(learning_rate=1), lake.replace(discount=0.5), steps=777, seed=5)
        rljax.sweep(ALGO, lake, {"exploration.epsilon": [0, 0.3, 1]}, seeds=5, steps=500)


def test_runs_that_are_vmapped_together_agree_with_lone_ones(lake):
    def final_tables(**options):
        result = rljax.sweep(ALGO, lake, {"learning_rate": [0.1]}, seeds=3, steps=3000, **options)
        return [result.run(seed=seed).policy.q_values for seed in range(3)]

    np.testing.assert_allclose(final_tables(piece_size=2), final_tables(), atol=1e-6)


def test_a_policy_that_was_dropped_is_trained_again(lake, monkeypatch):
    kept = rljax.sweep(ALGO, lake, seeds=2, steps=3000).run(seed=1).policy
    monkeypatch.setattr("rljax.runs.engine._POLICY_BYTES", 0)
    again = rljax.sweep(ALGO, lake, seeds=2, steps=3000).run(seed=1).policy
    np.testing.assert_array_equal(again.q_values, kept.q_values)


def test_lists_of_drawn_settings(lake):
    ranges = {"learning_rate": rljax.LogUniform(0.01, 1), "env.discount": rljax.Uniform(0.9, 0.98)}
    drawn = rljax.draw_settings(ranges, 8)
    # Sobol points put one in each eighth of each range.
    assert sorted(int(4 * np.log10(100 * s["learning_rate"])) for s in drawn) == list(range(8))
    assert rljax.draw_settings(ranges, 3) == drawn[:3]
    result = rljax.sweep(ALGO, lake, [*drawn, {"learning_rate": 0}], seeds=2, steps=2000)
    assert result.data["final_return"].sizes == {"setting": 9, "seed": 2}
    assert result.run(drawn[5]).algo.learning_rate == drawn[5]["learning_rate"]
    assert result.run(result.best()).setting == result.best()
    assert result.run(setting=8).env.discount == lake.discount
    assert len(result.plot_heatmap("learning_rate", "env.discount").collections) == 1


def test_the_winner_runs_again_on_fresh_seeds(result):
    best = result.best("median", fresh_seeds=2)
    assert best.fresh.data["seed"].values.tolist() == [3, 4]
    assert best.fresh.run(seed=4).setting == best
    assert best.score == result.data["final_return"].median("seed").max()


def test_tables_and_plots(result):
    cells = result.plot_heatmap("learning_rate", "env.discount").images[0].get_array()
    expected = result.data["final_return"].mean("seed").max("rollout_length")
    np.testing.assert_allclose(cells, expected.T)
    points = result.plot_sensitivity("learning_rate").lines[0].get_ydata()
    np.testing.assert_allclose(points.astype(float), expected.max("env.discount"))
    assert "<table" in result._repr_html_()


def test_the_callback_follows_each_run(lake):
    updates = []
    result = rljax.sweep(
        ALGO, lake, {"learning_rate": [0.1]}, seeds=2, steps=500, callback=updates.append
    )
    assert {(u.seed, u.steps) for u in updates} >= {(0, 500), (1, 500)}
    assert updates[0].setting == {"learning_rate": 0.1}
    assert sum(u.metrics["episodes"] for u in updates) == result.data["episodes"].sum()


def test_a_run_too_large_for_memory_is_refused_with_its_size():
    huge = rljax.MDP.from_dense(np.ones((1, 1, 1)), [[0]])
    with pytest.raises(MemoryError, match=r"needs [\d,]+\.\d GB"):
        rljax.train(Wide(), huge, steps=1)


@dataclasses.dataclass(frozen=True)
class Root:
    """A user's unregistered algorithm, which diverges for a negative `value`."""

    value: float = 1.0
    steps_per_iteration: int = 1

    def init(self, key, env):
        return jnp.zeros(())

    def step(self, state, env):
        return jnp.sqrt(self.value) + state, {"total": state}

    def policy(self, state, env):
        return lambda observation: 0


@dataclasses.dataclass(frozen=True)
class Wide(Root):
    def init(self, key, env):
        return jnp.zeros((10**6, 10**7))


def test_a_diverged_run_is_marked_and_never_best(lake, x64):
    result = rljax.sweep(Root(), toy_text("FrozenLake-v1"), {"value": [-1, 4]}, seeds=2, steps=3)
    assert result.data["diverged"].values.tolist() == [[True, True], [False, False]]
    assert np.isnan(result.data["final_return"][0]).all()
    assert result.best() == {"value": 4}
    assert result.run(value=4).history["total"].tolist() == [0, 2, 4]
    with pytest.warns(RuntimeWarning, match="diverged"):
        rljax.train(Root(-1.0), lake, steps=1)


def test_history_weights_returns_by_episodes_and_carries_them_over_gaps():
    history = History(1, width=2)
    returns, episodes = np.array([1, 5, np.nan, np.nan, 7, np.nan]), np.array([3, 1, 0, 0, 1, 0])
    history.add({"episode_return": returns, "episodes": episodes}, 6)
    assert history.curves()["episode_return"].tolist() == [2, 2, 7]
    assert history.curves()["episodes"].tolist() == [4, 0, 1]


@pytest.mark.parametrize(
    ("grid", "error", "message"),
    [
        ({"learning_rat": [1]}, TypeError, "Did you mean 'learning_rate'"),
        ({"discount": [0.9]}, TypeError, "env.discount"),
        ({"learning_rate": [0.1, -1]}, ValueError, "learning_rate is -1"),
        ({"learning_rate": 0.1}, TypeError, "must be a list"),
        ({"learning_rate": []}, ValueError, "no values"),
        ({"learning_rate": [1, 1.0]}, ValueError, "repeats"),
        ({"learning_rate": [[0.1, 0.2]]}, ValueError, "several values"),
    ],
)
def test_bad_grids(lake, grid, error, message):
    with pytest.raises(error, match=message):
        rljax.sweep(ALGO, lake, grid, steps=100)


def test_progress_stays_out_of_logs(lake, capsys):
    rljax.train(ALGO, lake, steps=100)
    assert capsys.readouterr() == ("", "")
    rljax.train(ALGO, lake, steps=100, progress=True)
    assert "step" in capsys.readouterr().err


def test_import_is_light_and_changes_no_setting():
    script = (
        "import sys, jax; before = dict(jax.config.values); import rljax;"
        "assert before.items() <= jax.config.values.items();"
        "print(*{'gymnax', 'xarray', 'matplotlib', 'pandas', 'orbax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
