"""Small problems from the textbooks."""

from typing import Any

import numpy as np
import scipy  # It loads scipy.special on first use.

from rljax.core.checks import as_size
from rljax.core.fields import FRACTION, NON_NEGATIVE
from rljax.core.mdp import MDP
from rljax.envs.finite.recipes import parameters, problem, where


@problem
def wikipedia_mdp(*, discount: Any = 0.9) -> MDP:
    """The three states and two actions that illustrate Wikipedia's article on MDPs."""
    probabilities = [
        [[0.5, 0, 0.5], [0, 0, 1]],
        [[0.7, 0.1, 0.2], [0, 0.95, 0.05]],
        [[0.4, 0, 0.6], [0.3, 0.3, 0.4]],
    ]
    rewards = np.zeros((3, 2, 3))
    rewards[1, 0, 0], rewards[2, 1, 0] = 5, -1
    return MDP.from_dense(probabilities, rewards, discount)


@problem
def forest(
    ages: int = 3,
    *,
    fire: Any = 0.1,
    wait_reward: Any = 4.0,
    cut_reward: Any = 2.0,
    discount: Any = 0.9,
) -> MDP:
    """A stand ages unless it burns. Cutting pays 1; the oldest class pays the two rewards."""
    oldest = as_size("ages", ages, minimum=2) - 1
    (fire,) = parameters(2, FRACTION, fire=fire)
    waiting, cutting = parameters(2, wait_reward=wait_reward, cut_reward=cut_reward)

    def step(age: Any, action: Any) -> Any:
        cuts = action == "cut"
        reward = where(age == oldest, where(cuts, cutting, waiting), cuts & (age > 0))
        return [(fire, 0, reward), (1 - fire, ~cuts * np.minimum(age + 1, oldest), reward)]

    return MDP.from_function(step, {"age": oldest + 1}, ["wait", "cut"], discount, vectorized=True)


@problem
def gambler(goal: int = 100, *, heads: Any = 0.4, discount: Any = 1.0) -> MDP:
    """Stake on coin flips until ruin, or the goal, which pays 1. Action `a` stakes `a`, from 1."""
    goal = as_size("goal", goal, minimum=2)
    (heads,) = parameters(2, FRACTION, heads=heads)
    return MDP.from_function(
        lambda capital, stake: [
            (heads, capital + stake, capital + stake == goal),
            (1 - heads, capital - stake, 0),
        ],
        {"capital": goal + 1},
        {"stake": goal // 2 + 1},
        discount,
        allowed=lambda capital, stake: (stake > 0) & (stake <= np.minimum(capital, goal - capital)),
        terminal=lambda capital: capital % goal == 0,
        vectorized=True,
        time_limit=goal**2,
    )


@problem
def random_walk(
    states: int = 19,
    *,
    right: Any = 0.5,
    left_reward: Any = -1.0,
    right_reward: Any = 1.0,
    discount: Any = 1.0,
) -> MDP:
    """One action, from the middle of a row of states, until it falls off an end and is paid."""
    states = as_size("states", states)
    (right,) = parameters(2, FRACTION, right=right)
    low, high = parameters(2, left_reward=left_reward, right_reward=right_reward)

    def step(state: Any, action: Any) -> Any:
        first, last = state == 0, state == states - 1
        return [(1 - right, state - 1, low * first, first), (right, state + 1, high * last, last)]

    rest: dict[str, Any] = {"initial": states // 2, "time_limit": max(200, 10 * states**2)}
    return MDP.from_function(step, states, 1, discount, vectorized=True, **rest)


@problem
def maximization_bias(
    actions: int = 10, *, mean: Any = -0.1, deviation: Any = 1.0, discount: Any = 1.0
) -> MDP:
    """In state 0, action 0 (left) leads to state 1 and action 1 (right) ends the episode.

    In state 1 every action ends it with a normal reward, held as 64 equally likely quantiles that
    have the exact mean and deviation.
    """
    (mean,), (deviation,) = (
        parameters(2, mean=mean),
        parameters(2, NON_NEGATIVE, deviation=deviation),
    )
    draws = scipy.special.ndtri((np.arange(64) + 0.5) / 64)

    def step(state: Any, action: Any) -> Any:
        ends = (state == 1) | (action == 1)
        return [(1 / 64, 1, state * (mean + deviation * z), ends) for z in draws / draws.std()]

    return MDP.from_function(
        step,
        2,
        as_size("actions", actions, minimum=2),
        discount,
        allowed=lambda state, action: (state == 1) | (action < 2),
        initial=0,
        vectorized=True,
    )


@problem
def baird(*, discount: Any = 0.99) -> MDP:
    """Baird's star, which pays nothing: action 0 goes to one of states 0 to 5, action 1 to 6."""
    row = [[1 / 6] * 6 + [0], [0] * 6 + [1]]
    return MDP.from_dense([row] * 7, np.zeros((7, 2)), discount)


def baird_features() -> np.ndarray:
    """The features [7, 8] on which off-policy TD diverges in `baird`."""
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return features


@problem
def taxi(*, is_rainy: bool = False, discount: Any = 0.99) -> MDP:
    """Gymnasium's Taxi-v4. In the rain a move may go sideways."""
    import gymnasium

    return MDP.from_gymnasium(gymnasium.make("Taxi-v4", is_rainy=is_rainy), discount)
