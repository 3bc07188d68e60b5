"""Settings and fixtures for the tests, and for the examples in docstrings."""

import contextlib

import jax
import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def precision(request):
    """Runs a test in both precisions. True in float64."""
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def unoptimized():
    """For tests that compile far longer than they run."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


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
