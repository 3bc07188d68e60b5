"""Settings and fixtures for the tests, and for the examples in docstrings."""

import contextlib
import os

import jax
import matplotlib
import pytest

from rljax.runs import programs

matplotlib.use("agg")


def pytest_addoption(parser):
    parser.addoption("--optimized", action="store_true", help="Compile everything as users do.")


def pytest_configure(config):
    # JAX 0.10's older code generator compiles three times sooner. 0.11 no longer has it.
    if jax.__version_info__ < (0, 11) and not config.getoption("--optimized"):
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def precision(request):
    """Runs a test in both precisions. True in float64."""
    with jax.enable_x64(request.param):
        yield request.param


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most tests compile far longer than they run, so only those marked `optimized` are."""
    wanted = item.config.getoption("--optimized") or "optimized" in item.keywords
    if wanted == jax.config.read("jax_disable_most_optimizations"):
        jax.config.update("jax_disable_most_optimizations", not wanted)
        # Code of the other kind rounds differently.
        programs._known.clear()


@pytest.fixture
def no_compilation():
    """A context in which XLA must compile nothing."""

    @contextlib.contextmanager
    def watch():
        compiled = []

        def listen(event, seconds, **details):
            if event.endswith("backend_compile_duration"):
                compiled.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
        assert not compiled

    return watch
