"""Running algorithms: training, evaluation, sweeps and their storage."""

from rljax.runs import statistics
from rljax.runs.animation import animate
from rljax.runs.comparison import Comparison, compare
from rljax.runs.engine import Options, Update
from rljax.runs.evaluation import evaluate, simulate
from rljax.runs.files import StorageError, load_policy, save_policy
from rljax.runs.loading import load
from rljax.runs.populations import Population, population_based_training, successive_halving
from rljax.runs.presets import preset
from rljax.runs.results import Run, SweepResult
from rljax.runs.settings import LogUniform, Uniform, draw_settings
from rljax.runs.sweeps import sweep
from rljax.runs.training import train

__all__ = [
    "Comparison",
    "LogUniform",
    "Options",
    "Population",
    "Run",
    "StorageError",
    "SweepResult",
    "Uniform",
    "Update",
    "animate",
    "compare",
    "draw_settings",
    "evaluate",
    "load",
    "load_policy",
    "population_based_training",
    "preset",
    "save_policy",
    "simulate",
    "statistics",
    "successive_halving",
    "sweep",
    "train",
]
