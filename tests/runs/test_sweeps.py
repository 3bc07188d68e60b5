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


def test_the_wide_path_of_accelerators_agrees(lake, monkeypatch):
    def final_tables():
        result = rljax.sweep(ALGO, lake, {"learning_rate": [0.1]}, seeds=3, steps=3000)
        return [result.run(seed=seed).policy.q_values for seed in range(3)]

    narrow = final_tables()
    monkeypatch.setattr("rljax.runs.engine.on_cpu", lambda: False)
    monkeypatch.setattr("rljax.runs.engine.piece_width", lambda *_: 2)
    np.testing.assert_allclose(final_tables(), narrow, atol=1e-6)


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


def test_a_diverged_run_is_marked_and_never_best(lake, x64):
    result = rljax.sweep(Root(), toy_text("FrozenLake-v1"), {"value": [-1, 4]}, seeds=2, steps=3)
    assert result.data["diverged"].values.tolist() == [[True, True], [False, False]]
    assert np.isnan(result.data["final_return"][0]).all()
    assert result.best() == {"value": 4}
    assert result.run(value=4).history["total"].tolist() == [0, 2, 4]
    with pytest.warns(RuntimeWarning, match="diverged"):
        rljax.train(Root(-1.0), lake, steps=1)


def test_history_weights_returns_by_episodes_and_carries_them_over_gaps():
    history = History(np.array([2, 4, 6]), 1)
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
