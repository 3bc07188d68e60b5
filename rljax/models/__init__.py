"""Models of dynamics and reward, learnt from data, that any planner or learner accepts."""

from rljax.models.autoencoders import POD, Autoencoder
from rljax.models.data import Transitions
from rljax.models.gaussian_mixture import GaussianMixture
from rljax.models.gaussian_process import GaussianProcess
from rljax.models.learned import LearnedModel, Outcome, fit
from rljax.models.local_linear import LocalLinear
from rljax.models.mixture import Mixture
from rljax.models.neural import Ensemble, MixtureDensityNetwork, MLPModel, RecurrentModel
from rljax.models.termination import Termination

__all__ = [
    "POD",
    "Autoencoder",
    "Ensemble",
    "GaussianMixture",
    "GaussianProcess",
    "LearnedModel",
    "LocalLinear",
    "MLPModel",
    "Mixture",
    "MixtureDensityNetwork",
    "Outcome",
    "RecurrentModel",
    "Termination",
    "Transitions",
    "fit",
]
