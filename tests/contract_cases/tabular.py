import functools

import rljax
from tests.references import random_tables

ON_AN_MDP = [
    rljax.QLearning(exploration=rljax.UCB(added_to="reward")),
    rljax.SoftQLearning(exploration=rljax.Boltzmann()),
    rljax.DoubleQLearning(),
    rljax.SARSA(),
    rljax.ExpectedSARSA(),
    rljax.NStepSARSA(),
    rljax.MonteCarlo(exploring_starts=True),
    rljax.OffPolicyMonteCarlo(),
    rljax.TD(),
    rljax.TDLambda(),
    rljax.SemiGradientQLearning(),
    rljax.SemiGradientTD(features=rljax.features.Wavelets(2)),
    rljax.LSTD(),
]
ON_GYMNAX = {
    "FrozenLake-misc": [rljax.DynaQ(2)],
    "MountainCar-v0": [rljax.SemiGradientSARSA(2), rljax.GradientMonteCarlo(hidden_sizes=(4,))],
}


def case(algo, name):
    env = rljax.make(name) if name else random_tables(0, 1).member(0).dense()
    return algo.replace(rollout_length=20), env


CASES = {
    f"{type(algo).__name__}-{name or 'mdp'}": functools.partial(case, algo, name)
    for name, algos in {None: ON_AN_MDP, **ON_GYMNAX}.items()
    for algo in algos
}
