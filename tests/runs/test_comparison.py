import io

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rljax
from rljax.runs import statistics
from rljax.runs.cli import main
from tests.references import toy_text

ALGO = rljax.QLearning(learning_rate=0.5, rollout_length=100)


def test_compare(tmp_path):
    lake = toy_text("FrozenLake-v1")
    algorithms = {
        "idle_one": ALGO.replace(learning_rate=0),
        "tuned": (ALGO, {"learning_rate": [0, 0.2]}),
    }
    envs = {"long": lake, "short": lake.replace(discount=0.95)}
    found = rljax.compare(
        algorithms, envs, steps=20_000, seeds=3, evaluations=2, directory=tmp_path
    )
    assert found.data["evaluation_return"].sizes == {"algorithm": 2, "env": 2, "seed": 3, "step": 2}
    assert found.settings["tuned", "long"] == {"learning_rate": 0.2}
    halfway = rljax.sweep(ALGO.replace(learning_rate=0.2), lake, seeds=3, steps=10_000)
    curve = found.data["evaluation_return"].loc["tuned", "long", :, 10_000]
    np.testing.assert_array_equal(curve, halfway.data["final_return"])
    assert found.data["seconds"].min() > 0
    assert found.probability_of_improvement("tuned", "idle_one") > 0.9
    assert len(pd.read_csv(io.StringIO(found.to_csv()))) == 24
    assert r"idle\_one & tuned" in found.to_latex()
    assert len(found.plot().axes) == len(found.plot_profiles().lines) == 2

    paying = lake.replace(rewards=np.ones((16, 4)), time_limit=1)
    elsewhere = rljax.compare({"q": ALGO}, [lake], steps=100, seeds=2, eval_env=paying)
    assert np.all(elsewhere.data["evaluation_return"] == 1)


def test_probability_of_improvement_is_mann_whitneys():
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, 9, 3))
    expected = stats.mannwhitneyu(ours, theirs).statistic.mean() / 81
    assert statistics.probability_of_improvement(ours, theirs) == pytest.approx(expected)


def test_the_bootstrap_resamples_within_tasks():
    scores = np.random.default_rng(0).normal([0, 100], 1, (200, 2))
    low, high = statistics.bootstrap_interval(scores, np.mean)
    assert high - low == pytest.approx(2 * 1.96 / np.sqrt(400), rel=0.12)
    assert low < scores.mean() < high
    with pytest.raises(ValueError, match=r"scores\[1\] is nan"):
        statistics.interquartile_mean([1, np.nan])


def test_command_line(tmp_path, capsys):
    sweep = ["sweep", "qlearning", "FrozenLake-misc", "--steps", "1e4", "--seeds", "2"]
    stored = ["--directory", str(tmp_path / "runs"), "--set", "env.is_slippery=False"]
    assert main([*sweep, *stored, "--grid", "learning_rate=0,0.5"]) == 0
    assert main(["report", str(tmp_path / "runs"), "--figure", str(tmp_path / "a.png")]) == 0
    assert capsys.readouterr().out.count("Best: {'learning_rate': 0.5}") == 2
    assert (tmp_path / "a.png").stat().st_size > 1000
    assert main(["list"]) == 0
    assert {"trpo", "CartPole-v1"} <= set(capsys.readouterr().out.split())
    assert main([*sweep, "--grid", "learning_rat=1"]) == main(["report", str(tmp_path)]) == 2
    assert "Did you mean 'learning_rate'" in capsys.readouterr().err


def test_the_command_keeps_a_precision_that_is_already_set(monkeypatch, capsys):
    def name_the_precision(*arguments, **options):
        raise ValueError(jax.numpy.zeros(()).dtype)

    monkeypatch.setattr(rljax, "sweep", name_the_precision)
    with jax.enable_x64(True):
        main(["sweep", "qlearning", "FrozenLake-misc"])
    assert "float64" in capsys.readouterr().err
