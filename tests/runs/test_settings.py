import json

import jax.numpy as jnp
import pytest

import rljax
from rljax.runs.settings import Layout, configured


def reloaded(layout):
    return Layout.from_json(json.loads(json.dumps(layout.to_json())))


@pytest.mark.parametrize("path", ["env.masscart", "env.params.masscart"])
def test_a_swept_mass_reaches_the_physics_by_either_name(path):
    _, env = configured(rljax.TRPO(), rljax.make("CartPole-v1"), {path: 5})
    assert env.params.total_mass == pytest.approx(5.1)


def test_a_stored_grid_of_float32_finds_its_decimals():
    layout = Layout.of({"max_kl": jnp.array([0.1, 0.3], jnp.float32)}, 1)
    assert reloaded(layout).find({"max_kl": 0.3}) == 1


def test_a_stored_list_leaves_out_the_fields_that_a_setting_did():
    settings = [{}, {"max_kl": 0.1}, {"hidden_sizes": (4,)}]
    assert reloaded(Layout.of(settings, 1)).settings() == settings
