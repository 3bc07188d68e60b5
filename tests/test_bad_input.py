"""Mistakes that a new user makes at the public entries, and what each error must say."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import MDP, control, dp, problems, search, statistics
from rljax.core.policies import GreedyPolicy

P, R = np.full((3, 2, 3), 1 / 3), np.ones((3, 2))
TABLE = GreedyPolicy(R)
Q = rljax.QLearning()
LINE = control.Problem(lambda x, u, t, params: x + u, lambda x, u, t, params: x @ x + u @ u)


def mdp():
    return MDP.from_dense(P, R, discount=0.9)


def train(algo=Q, env=None, steps=10, **options):
    return rljax.train(algo, env or mdp(), steps=steps, **options)


def sweep(grid, **options):
    return rljax.sweep(Q, mdp(), grid, steps=10, **options)


MISTAKES = {
    "swap the first two axes": lambda: MDP.from_dense(P.swapaxes(0, 1), R),
    "rewards has shape (2, 3)": lambda: MDP.from_dense(P, R.T),
    "rewards[0, 0] is nan": lambda: MDP.from_dense(P, R * np.nan),
    "no empty axis": lambda: MDP.from_dense([], []),
    "must be a real number": lambda: MDP.from_dense(P.astype(complex), R),
    "kept nothing of that forbidden action": lambda: problems.gambler().replace(mask=None),
    "need an rljax.MDP": lambda: rljax.solve(P),
    "tol is nan": lambda: rljax.solve(mdp(), tol=np.nan),
    "policy[2] is -1": lambda: dp.evaluate_policy(mdp(), [0, 1, -1]),
    "horizon is 2.5": lambda: dp.finite_horizon(mdp(), 2.5),
    "rows have lengths [3, 2]": lambda: problems.gridworld("S.. .G"),
    "Did you mean 'CartPole-v1'": lambda: rljax.make("Cartpole-v1"),
    "Did you mean 'gravity'": lambda: rljax.make("CartPole-v1", gravty=3),
    "Did you mean 'max_kl'": lambda: rljax.TRPO(max_kll=1),
    "no gamma: it belongs to the problem": lambda: rljax.PPO(gamma=0.9),
    "such as (64, 64)": lambda: rljax.PPO(hidden_sizes=64),
    "epsilon.start is 2": lambda: rljax.EpsilonGreedy(rljax.schedules.Linear(2, 0, 10)),
    "needs discrete actions": lambda: train(rljax.DQN(), "Pendulum-v1"),
    "needs continuous actions": lambda: train(rljax.DDPG(), "CartPole-v1"),
    "needs discrete observations": lambda: train(Q, "CartPole-v1"),
    "actions[1] is 2": lambda: train(rljax.BehaviorCloning([0, 1], [1, 2])),
    "and not the class": lambda: train(rljax.QLearning),
    "Env.from_gymnasium": lambda: train(Q, gymnasium.make("Taxi-v4")),
    "a batch of MDPs": lambda: train(Q, problems.forest(fire=[0.1, 0.2])),
    "steps is nan": lambda: train(steps=np.nan),
    "seed must be a whole number": lambda: train(seed=jax.random.key(0)),
    "Did you mean 'directory'": lambda: train(dirctory="runs"),
    "callback must be a function": lambda: train(callback=3),
    "learning_rate is -1": lambda: sweep({"learning_rate": [0.1, -1]}),
    "discount is 2": lambda: sweep({"env.discount": [0.5, 2]}),
    "has no values": lambda: sweep({"learning_rate": []}),
    "seeds repeats a value": lambda: sweep(None, seeds=[1, 1]),
    "rljax.Uniform(0, 1) for a range": lambda: rljax.draw_settings({"epsilon": (0, 1)}, 4),
    "pass its .policy": lambda: rljax.evaluate(Q, mdp()),
    "a table of 3 states": lambda: rljax.evaluate(TABLE, problems.forest(10)),
    "The policy has 2 actions": lambda: rljax.evaluate(TABLE, problems.garnet(3, 4, 2)),
    "observation is 7": lambda: TABLE(7),
    "observation[1] is -1": lambda: TABLE.sample(0, [0, -1]),
    "observation is 0.5": lambda: TABLE(0.5),
    "jnp.where in place of `if`": lambda: rljax.evaluate(lambda s: 0 if s < 1 else 1, mdp()),
    "actions of shape (1,)": lambda: rljax.evaluate(lambda x: jnp.zeros(2), "Pendulum-v1"),
    "frames is 0": lambda: rljax.animate(TABLE, mdp(), frames=0),
    "x0[0] is nan": lambda: control.ilqr(LINE, [np.nan], np.zeros((5, 1))),
    "[horizon, controls]": lambda: control.ilqr(LINE, [1], np.zeros(5)),
    "must not exceed the upper": lambda: LINE.replace(bounds=(1, -1)),
    "state is 7": lambda: search.mcts(mdp(), 0, 7),
    "not from an observation": lambda: search.mcts(rljax.make("CartPole-v1"), 0, [0, 0, 0, 0]),
    "scores has shape (0,)": lambda: statistics.interquartile_mean([]),
    "confidence is 95": lambda: statistics.bootstrap_interval([1, 2], confidence=95),
    "Unknown norm 'l3'": lambda: rljax.approximate_value_iteration(mdp(), R, norm="l3"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_error_names_the_cause(cause):
    with pytest.raises((TypeError, ValueError)) as error:
        MISTAKES[cause]()
    assert cause in str(error.value)
