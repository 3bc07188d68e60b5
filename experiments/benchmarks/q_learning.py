"""Q-learning on CliffWalking beside NumPy and numba loops. Needs the `benchmarks` extra.

All use a rate of 0.5, epsilon 0.1 with ties broken at random, discount 0.99 and a time limit of
200, and all must find the 13-step path.
"""

from typing import Any

import gymnasium
import numpy as np

import rljax
from experiments.benchmarks.timing import Timing, measure, report
from experiments.driver import Report, run_driver
from rljax.core.gymnasium_tables import read_gymnasium

RATE, EPSILON, DISCOUNT, TIME_LIMIT, START = 0.5, 0.1, 0.99, 200, 36
OPTIMUM = -(1 - DISCOUNT**13) / (1 - DISCOUNT)


def with_gymnasium(steps: int) -> np.ndarray:
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=TIME_LIMIT)
    rng, q = np.random.default_rng(0), np.zeros((48, 4))
    state, _ = env.reset(seed=0)
    for explore, draw in rng.random((steps, 2)).tolist():
        row = q[state]
        options = range(4) if explore < EPSILON else np.flatnonzero(row == row.max())
        action = int(options[int(draw * len(options))])
        following, reward, terminated, truncated, _ = env.step(action)
        future = 0 if terminated else q[following].max()
        row[action] += RATE * (float(reward) + DISCOUNT * future - row[action])
        state = env.reset()[0] if terminated or truncated else following
    return q[None]


def vectorised(table: tuple[np.ndarray, ...], runs: int, steps: int) -> np.ndarray:
    successors, rewards, terminated = table
    rng, q = np.random.default_rng(0), np.zeros((runs, 48, 4))
    members, state, time = np.arange(runs), np.full(runs, START), np.zeros(runs, int)
    for _ in range(steps):
        rows = q[members, state].T.copy()
        options = (rows == rows.max(0)) | (rng.random(runs) < EPSILON)
        action = (options * rng.random((4, runs))).argmax(0)
        following, ends = successors[state, action], terminated[state, action]
        future = np.where(ends, 0, q[members, following].T.copy().max(0))
        target = rewards[state, action] + DISCOUNT * future
        q[members, state, action] += RATE * (target - rows[action, members])
        done = ends | (time + 1 >= TIME_LIMIT)
        state, time = np.where(done, START, following), np.where(done, 0, time + 1)
    return q


def scalar_loop(table: tuple[np.ndarray, ...], runs: int, steps: int, rng: Any) -> np.ndarray:
    """For numba to compile."""
    successors, rewards, terminated = table
    tables, options = np.zeros((runs, 48, 4)), np.zeros(4, np.int64)
    for run in range(runs):
        q, state, time = tables[run], START, 0
        for _ in range(steps):
            best = max(q[state, 0], q[state, 1], q[state, 2], q[state, 3])
            explore, count = rng.random() < EPSILON, 0
            for action in range(4):
                if explore or q[state, action] == best:
                    options[count] = action
                    count += 1
            action = options[0 if count == 1 else int(rng.random() * count)]
            after, ends = successors[state, action], terminated[state, action]
            future = 0.0 if ends else max(q[after, 0], q[after, 1], q[after, 2], q[after, 3])
            q[state, action] += RATE * (
                rewards[state, action] + DISCOUNT * future - q[state, action]
            )
            state, time = (START, 0) if ends or time + 1 >= TIME_LIMIT else (after, time + 1)
    return tables


def experiment(quick: bool) -> Report:
    import numba

    env = gymnasium.make("CliffWalking-v1")
    mdp, tables = rljax.MDP.from_gymnasium(env, DISCOUNT), read_gymnasium(env)
    table = (tables["successors"][..., 0], tables["rewards"], tables["terminated"][..., 0])
    algo = rljax.QLearning(learning_rate=RATE, exploration=rljax.EpsilonGreedy(EPSILON))
    compiled = numba.njit(scalar_loop)

    def row(
        workload: str, ours: Timing, steps: int, peer: Timing, peer_steps: int
    ) -> dict[str, Any]:
        np.testing.assert_allclose(peer.result[:, START].max(-1), OPTIMUM, atol=0.01)
        speed, peer_speed = steps / ours.warm, peer_steps / peer.warm
        speeds = {"steps_per_s": speed, "peer_steps_per_s": peer_speed}
        return {
            "workload": workload,
            "compile_s": ours.compile,
            **speeds,
            "speedup": speed / peer_speed,
        }

    rows, peer_steps = [], 20_000 if quick else 100_000
    loop = measure(lambda: with_gymnasium(peer_steps), 3)
    for steps in [20_000] if quick else [1_000_000, 100_000, 10_000_000]:
        ours = measure(lambda: rljax.train(algo, mdp, steps=steps))  # noqa: B023
        np.testing.assert_allclose(ours.result.policy.q_values[START].max(), OPTIMUM, atol=0.01)
        rows.append(row(f"1 run of {steps:,}, Gymnasium", ours, steps, loop, peer_steps))

    def many(runs: int, steps: int) -> list[dict[str, Any]]:
        ours = measure(lambda: rljax.sweep(algo, mdp, seeds=runs, steps=steps), 2)
        np.testing.assert_array_equal(ours.result.data["final_return"], -13)
        peers = {
            "NumPy": (measure(lambda: vectorised(table, runs, 10_000), 1), 10_000),
            "numba": (
                measure(lambda: compiled(table, runs, steps, np.random.default_rng(0)), 1),
                steps,
            ),
        }
        return [
            row(f"{runs:,} runs of {steps:,}, {name}", ours, runs * steps, peer, runs * length)
            for name, (peer, length) in peers.items()
        ]

    for runs in [4] if quick else [1024, 102, 10_240]:
        rows += many(runs, peer_steps)
    return report(rows)


if __name__ == "__main__":
    run_driver(experiment)
