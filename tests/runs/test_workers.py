import os
import signal
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import rljax
from experiments.benchmarks.resume import the_sweep

pytestmark = pytest.mark.optimized


@pytest.fixture
def alone():
    return the_sweep(3 * 10**6, None).data.drop_vars("seconds")


def test_two_devices_agree_with_one(alone, tmp_path):
    script = (
        "import jax; jax.config.update('jax_num_cpu_devices', 2);"
        "from experiments.benchmarks.resume import the_sweep;"
        "result = the_sweep(3 * 10**6, None);"
        f"result.data.to_netcdf({str(tmp_path / 'two.nc')!r});"
        "print(len({result.run(learning_rate=r, seed=s).policy.q_values.device"
        " for r in (0.1, 0.5) for s in (0, 1)}))"
    )
    used = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert int(used) == 2
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "two.nc").drop_vars("seconds"), alone)


def test_dask_workers_agree_although_one_is_killed(alone, tmp_path):
    @rljax.struct
    class Local:
        """Travels by value, like a class from a notebook."""

        pay: float = 1.0
        steps_per_iteration: int = 1

        def init(self, key, env):
            return jnp.zeros(())

        def step(self, state, env):
            return state + self.pay, {}

        def policy(self, state, env):
            return lambda observation: 0

    # With no host, Dask would look up a route to a public address.
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    quiet["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        Client(cluster) as client,
    ):
        victims = [min(client.run(os.getpid).values())]

        def kill_one(update):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        options = {"executor": client.get_executor(), "callback": kill_one}
        result = the_sweep(3 * 10**6, tmp_path / "sweep", **options)
        run = rljax.train(Local(2), result.run(result.best()).env, steps=4, **options)
        with pytest.raises(TypeError, match="get_executor"):
            the_sweep(1000, None, executor=client)
    assert not victims
    xr.testing.assert_allclose(result.data.drop_vars("seconds"), alone)
    np.testing.assert_array_equal(run.state, 8)
