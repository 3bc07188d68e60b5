"""Planning continuous controls with a known model."""

from rljax.control.descent import pontryagin, shooting
from rljax.control.evolution import evolve
from rljax.control.iterative_lqr import ilqr
from rljax.control.linear_quadratic import LinearQuadratic, Regulator, infinite_horizon_lqr, lqr
from rljax.control.policies import MPC, LinearGaussianPolicy, gaussian_policy
from rljax.control.problem import Plan, Problem
from rljax.control.sampling import cem, evolution_strategy, mppi, random_shooting

__all__ = [
    "MPC",
    "LinearGaussianPolicy",
    "LinearQuadratic",
    "Plan",
    "Problem",
    "Regulator",
    "cem",
    "evolution_strategy",
    "evolve",
    "gaussian_policy",
    "ilqr",
    "infinite_horizon_lqr",
    "lqr",
    "mppi",
    "pontryagin",
    "random_shooting",
    "shooting",
]
