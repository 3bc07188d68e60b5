"""Reads the transition table of a Gymnasium toy-text environment."""

from typing import Any

import numpy as np

# These leave the dynamics and the rewards as the table gives them.
_NEUTRAL_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}


def read_gymnasium(env: Any) -> dict[str, Any]:
    """The arguments of `MDP.from_sparse`, all but the discount."""
    inner = getattr(env, "unwrapped", None)
    if inner is None or not hasattr(inner, "P"):
        raise TypeError(
            f"{env!r:.80} has no transition table (env.unwrapped.P). Pass a toy-text environment, "
            'such as gymnasium.make("Taxi-v4").'
        )
    if getattr(inner, "fickle_passenger", False):
        raise ValueError(
            "Taxi's table leaves out the fickle passenger: use fickle_passenger=False."
        )
    time_limit = None
    while env is not inner:
        name = type(env).__name__
        if name not in _NEUTRAL_WRAPPERS:
            raise ValueError(f"The table does not include the wrapper {name}: pass env.unwrapped.")
        if name == "TimeLimit":
            time_limit = min(env._max_episode_steps, time_limit or np.inf)
        env = env.env

    num_states, num_actions = len(inner.P), len(inner.P[0])
    rows = [
        [outcome for outcome in inner.P[state][action] if outcome[0] != 0]
        for state in range(num_states)
        for action in range(num_actions)
    ]
    width = max(map(len, rows))
    padded = np.array([row + [(0, 0, 0, False)] * (width - len(row)) for row in rows], float)
    probabilities, successors, rewards, terminated = np.moveaxis(
        padded.reshape(num_states, num_actions, width, 4), -1, 0
    )
    return {
        "successors": successors.astype(np.int32),
        "probabilities": probabilities,
        "rewards": rewards if width > 1 else rewards[..., 0],
        "terminated": terminated.astype(bool),
        "initial": getattr(inner, "initial_state_distrib", None),
        "time_limit": time_limit or 200,
    }
