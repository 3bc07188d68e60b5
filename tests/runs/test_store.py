import errno
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import rljax
from rljax.runs import files
from tests.references import one_state, toy_text

pytestmark = pytest.mark.optimized

ALGO = rljax.QLearning(learning_rate=0.5, rollout_length=100)
GRID = {"exploration.epsilon": [0.2, 0.5]}


@pytest.fixture(scope="module")
def lake():
    return toy_text("FrozenLake-v1")


def assert_same(first, second):
    xr.testing.assert_equal(first.data.drop_vars("seconds"), second.data.drop_vars("seconds"))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_stored_sweep_opens_with_xarray_and_with_load(lake, tmp_path):
    result = rljax.sweep(ALGO, lake, GRID, seeds=2, steps=3000, directory=tmp_path)
    assert_same(result, rljax.sweep(ALGO, lake, GRID, seeds=2, steps=3000))
    plain = xr.load_dataset(tmp_path / "results.nc")
    xr.testing.assert_equal(plain, result.data)
    assert "jax" in plain.attrs["versions"]

    loaded = rljax.load(tmp_path)
    assert_same(loaded, result)
    run = rljax.train(ALGO.replace(exploration=rljax.EpsilonGreedy(0.5)), lake, steps=3000, seed=1)
    for source in (loaded, result):
        member = source.run({"exploration.epsilon": 0.5}, seed=1)
        np.testing.assert_array_equal(member.policy(np.arange(16)), run.policy(np.arange(16)))
        np.testing.assert_array_equal(member.state.visits, run.state.visits)


def test_more_seeds_values_and_steps_compute_only_what_is_new(lake, tmp_path):
    def steps_taken(grid, **arguments):
        updates = []
        options = {"directory": tmp_path, "history_points": 16} | arguments
        result = rljax.sweep(ALGO, lake, grid, callback=updates.append, **options)
        assert_same(result, rljax.sweep(ALGO, lake, grid, **options | {"directory": None}))
        return {(u.setting["exploration.epsilon"], u.seed) for u in updates}, updates

    steps_taken({"exploration.epsilon": [0.2]}, seeds=1, steps=1600)
    assert steps_taken(GRID, seeds=2, steps=1600)[0] == {(0.2, 1), (0.5, 0), (0.5, 1)}
    assert steps_taken(GRID, seeds=2, steps=1600, eval_episodes=3)[0] == set()

    before = rljax.load(tmp_path).data["episodes"].sum()
    updates = []
    longer = rljax.sweep(
        ALGO,
        lake,
        GRID,
        seeds=2,
        steps=5000,
        directory=tmp_path,
        callback=updates.append,
        history_points=16,
    )
    assert sum(u.metrics["episodes"] for u in updates) == longer.data["episodes"].sum() - before
    whole = rljax.sweep(ALGO, lake, GRID, seeds=2, steps=5000, history_points=16)
    xr.testing.assert_equal(longer.data["final_return"], whole.data["final_return"])
    xr.testing.assert_allclose(longer.data["td_error"], whole.data["td_error"], rtol=1e-14)
    assert steps_taken(GRID, seeds=2, steps=1600)[0] == set()


def test_ctrl_c_within_a_run_loses_nothing(lake, tmp_path):
    def interrupt(update):
        raise KeyboardInterrupt

    call = {"seeds": 1, "steps": 12_000_000}
    with pytest.raises(KeyboardInterrupt):
        rljax.sweep(ALGO, lake, **call, directory=tmp_path, callback=interrupt)
    partial = rljax.load(tmp_path)
    assert 0 < partial.data["steps"].item() < 12_000_000
    assert not partial.data["finished"].item()
    assert np.isfinite(partial.data["td_error"]).all()
    assert_same(
        rljax.sweep(ALGO, lake, **call, directory=tmp_path), rljax.sweep(ALGO, lake, **call)
    )
    assert len(list((tmp_path / "parts").iterdir())) == 1


def test_a_full_disk_leaves_what_was_stored_whole(lake, tmp_path, monkeypatch):
    rljax.sweep(ALGO, lake, seeds=1, steps=1000, directory=tmp_path)

    def full(folder, groups):
        folder.mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "write_arrays", full)
        rljax.sweep(ALGO, lake, seeds=2, steps=1000, directory=tmp_path)
    assert rljax.load(tmp_path).data["finished"].values.tolist() == [True, False]
    resumed = rljax.sweep(ALGO, lake, seeds=2, steps=1000, directory=tmp_path)
    assert_same(resumed, rljax.sweep(ALGO, lake, seeds=2, steps=1000))


def test_kill_9_and_a_second_writer(tmp_path):
    from experiments.benchmarks.resume import the_sweep

    script = f"from experiments.benchmarks.resume import *; the_sweep(2 * 10**7, {str(tmp_path)!r})"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as writer:
        try:
            while writer.poll() is None and not any(tmp_path.glob("parts/[0-9]*")):
                time.sleep(0.02)
            with pytest.raises(rljax.StorageError, match="Another process"):
                the_sweep(2 * 10**7, tmp_path)
            time.sleep(random.Random(0).uniform(0, 0.2))
        finally:
            writer.kill()
    assert not rljax.load(tmp_path).data["finished"].all()
    assert_same(the_sweep(2 * 10**7, tmp_path), the_sweep(2 * 10**7, None))


PAY = [1.0]


@rljax.struct
class Adding:
    steps_per_iteration: int = 1

    def init(self, key, env):
        return jnp.zeros(())

    def step(self, state, env):
        return state + PAY[0], {"loss/total": state}

    def policy(self, state, env):
        return lambda observation: 0


def test_a_different_experiment_is_refused_and_left_alone(tmp_path):
    assert rljax.train(Adding(), one_state(), steps=3, directory=tmp_path).state == 3
    before = snapshot(tmp_path)
    with pytest.raises(rljax.StorageError, match="a number"):
        rljax.train(Adding(), one_state(discount=0.5), steps=3, directory=tmp_path)
    try:
        PAY[0] = 2.0
        with pytest.raises(rljax.StorageError, match="the code"):
            rljax.train(Adding(), one_state(), steps=3, directory=tmp_path)
    finally:
        PAY[0] = 1.0
    with pytest.raises(rljax.StorageError, match="other files"):
        rljax.train(Adding(), one_state(), steps=3, directory=tmp_path / "parts")
    assert snapshot(tmp_path) == before
    assert rljax.train(Adding(), one_state(), steps=5, directory=tmp_path).state == 5


CHOICE = [0]


@rljax.struct
class Choosing(Adding):
    def policy(self, state, env):
        return lambda observation: CHOICE[0]


def test_an_edit_of_how_the_policy_acts_is_another_experiment(tmp_path, monkeypatch):
    bandit = rljax.MDP.from_dense([[[1], [1]]], [[0, 1]], time_limit=2)
    rljax.sweep(Choosing(), bandit, seeds=1, steps=1, directory=tmp_path)
    monkeypatch.setitem(globals(), "CHOICE", [1])
    with pytest.raises(rljax.StorageError, match="the code"):
        rljax.sweep(Choosing(), bandit, seeds=1, steps=1, directory=tmp_path)


def test_train_goes_on_from_a_state_and_leaves_it_alone(lake, tmp_path):
    first = rljax.train(ALGO, lake, steps=1000, directory=tmp_path)
    second = rljax.train(ALGO, lake, steps=2000, state=rljax.load(tmp_path).state)
    third = rljax.train(ALGO, lake, steps=2000, state=first.state, directory=tmp_path)
    whole = rljax.train(ALGO, lake, steps=3000)
    for run in (second, third):
        np.testing.assert_array_equal(run.state.visits, whole.state.visits)
    assert first.state.steps == 1000
    with pytest.raises(ValueError, match=r"entries is float32\[16, 4\]"):
        rljax.train(ALGO, one_state(), steps=100, state=first.state)


class Body(nn.Module):
    width: int

    @nn.compact
    def __call__(self, observations):
        return nn.relu(nn.Dense(self.width)(observations))


@pytest.mark.parametrize("network", [None, Body(5)])
def test_a_policy_saves_and_loads_with_its_normaliser(network, tmp_path):
    env = rljax.make("Pendulum-v1")
    algo = rljax.TRPO(normalize_observations=True, hidden_sizes=(4,), network=network)
    state = jax.jit(algo.init)(jax.random.key(0), env)
    observations = np.random.default_rng(0).normal(50, 9, (20, 3))
    policy = algo.policy(state._replace(encoder=state.encoder.update(observations)), env)
    rljax.save_policy(policy, tmp_path / "policy")
    if network is not None:
        with pytest.raises(LookupError, match="Body.*using="):
            rljax.load_policy(tmp_path / "policy")
    loaded = rljax.load_policy(tmp_path / "policy", using=[algo] if network else [])
    np.testing.assert_array_equal(loaded(observations), policy(observations))
    with pytest.raises(rljax.StorageError, match="not empty"):
        rljax.save_policy(policy, tmp_path / "policy")


class Counts(NamedTuple):
    total: jax.Array


@rljax.struct
class Counting:
    steps_per_iteration: int = 1

    def init(self, key, env):
        return Counts(jnp.zeros(()))

    def step(self, state, env):
        return Counts(state.total + 2), {}

    def policy(self, state, env):
        return jnp.ones((1, 1))


def test_a_state_of_an_unknown_class_opens_as_a_dict(tmp_path):
    rljax.train(Counting(), one_state(), steps=3, directory=tmp_path)
    assert rljax.load(tmp_path).state == {"total": 6}
    assert rljax.load(tmp_path, using=[Counts]).state == Counts(6)


STORED = Path(__file__).parent / "stored" / "format-1"


def test_format_1_opens_whole():
    expected = json.loads((STORED.parent / "format-1.json").read_text())
    result = rljax.load(STORED)
    xr.testing.assert_equal(result.data, xr.load_dataset(STORED / "results.nc"))
    run = result.run(max_kl=0.03, hidden_sizes=(4,), seed=1)
    assert run.final_return == expected["final_return"]
    assert run.state.steps == run.steps == 256
    np.testing.assert_allclose(run.policy(np.eye(3)), expected["actions"], atol=1e-5)


def test_damaged_and_newer_directories_are_named(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    next(copy.glob("parts/*/curves.nc")).write_bytes(b"")
    with pytest.raises(rljax.StorageError, match="parts.*damaged"):
        rljax.load(copy)
    (copy / "experiment.json").write_text('{"format": 99}')
    with pytest.raises(rljax.StorageError, match="Upgrade"):
        rljax.load(copy)
    with pytest.raises(rljax.StorageError, match="no experiment.json"):
        rljax.load(tmp_path)
