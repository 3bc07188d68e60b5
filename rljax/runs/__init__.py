"""Running algorithms: training, evaluation and sweeps."""

from rljax.runs.evaluation import evaluate, simulate
from rljax.runs.results import Run, SweepResult
from rljax.runs.sweeps import sweep
from rljax.runs.training import train

__all__ = ["Run", "SweepResult", "evaluate", "simulate", "sweep", "train"]
