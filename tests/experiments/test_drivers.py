import importlib
import json
import pkgutil

import matplotlib.pyplot as plt
import pytest

import experiments
from experiments.driver import run_driver

MODULES = [f"experiments.{m.name}" for m in pkgutil.iter_modules(experiments.__path__)]
DRIVERS = [name for name in MODULES if hasattr(importlib.import_module(name), "experiment")]


@pytest.mark.parametrize("name", DRIVERS)
def test_a_quick_run_writes_a_summary_and_a_figure(name, tmp_path):
    run_driver(importlib.import_module(name).experiment, ["--quick", "--out", str(tmp_path)])
    plt.close("all")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["quick"]
    assert summary.keys() > {"quick", "seconds"}
    (figure,) = tmp_path.glob("*.png")
    assert plt.imread(figure).std() > 0.01
