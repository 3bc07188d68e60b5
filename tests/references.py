"""Random MDPs, and their exact values by plain NumPy in extended precision."""

from typing import NamedTuple

import gymnasium
import numpy as np

import rljax


class Tables(NamedTuple):
    probabilities: np.ndarray
    rewards: np.ndarray
    discount: np.ndarray
    mask: np.ndarray
    terminated: np.ndarray

    def dense(self):
        return rljax.MDP.from_dense(*self[:3], mask=self.mask, terminated=self.terminated)

    def sparse(self):
        states = np.broadcast_to(np.arange(self.probabilities.shape[-1]), self.probabilities.shape)
        return rljax.MDP.from_sparse(states, *self[:3], mask=self.mask, terminated=self.terminated)

    def member(self, index):
        return Tables(*(table[index] for table in self))


def random_tables(seed, count, states=6, actions=3, discounts=(0, 0.5, 0.9, 0.99, 0.999)):
    """A batch of smooth, sparse and deterministic rows, endings, masks and reward scales."""
    rng = np.random.default_rng(seed)
    shape = (count, states, actions, states)
    weights = rng.random(shape)
    weights *= weights >= weights.max(-1, keepdims=True) * rng.choice([0, 0.7, 1], (count, 1, 1, 1))
    scale = 10.0 ** rng.integers(-2, 4, (count, 1, 1))
    rewards = scale * (rng.normal(size=shape[:3]) + rng.choice([0, 5], (count, 1, 1)))
    mask = (rng.random(shape[:3]) < 0.7) | (np.arange(actions) == 1)
    terminated = rng.random(shape) < rng.choice([0, 0, 0.1], (count, 1, 1, 1))
    probabilities = weights / weights.sum(-1, keepdims=True)
    return Tables(probabilities, rewards, rng.choice(discounts, count), mask, terminated)


def policy_values(tables, policy):
    """For one MDP and probabilities [S, A]."""
    going_on = (tables.probabilities * ~tables.terminated).astype(np.longdouble)
    system = np.eye(len(policy)) - tables.discount * (policy[..., None] * going_on).sum(1)
    rewards = (policy.astype(np.longdouble) * tables.rewards).sum(1)
    values = np.zeros_like(rewards)
    for _ in range(3):
        values += np.linalg.solve(system.astype(float), (rewards - system @ values).astype(float))
    return values


def optimal_values(tables):
    """For one MDP, by policy iteration."""
    actions = tables.mask.argmax(1)
    for _ in range(30):
        values = policy_values(tables, np.eye(tables.mask.shape[1])[actions])
        future = (tables.probabilities * ~tables.terminated) @ values
        best = np.where(tables.mask, tables.rewards + tables.discount * future, -np.inf).argmax(1)
        if (best == actions).all():
            break
        actions = best
    return values


def toy_text(name, discount=0.99, **options):
    return rljax.MDP.from_gymnasium(gymnasium.make(name, **options), discount)


def one_state(discount=0.9, time_limit=3):
    """Pays 1 for ever, so a learner that bootstraps through the time limit finds 1 / (1 - γ)."""
    return rljax.MDP.from_dense([[[1.0]]], [[1.0]], discount, time_limit=time_limit)
