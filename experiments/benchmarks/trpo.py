"""TRPO on CartPole beside sb3-contrib, at equal settings. Run it under `taskset -c 0` for one core.

SB3_PYTHON names the Python of an environment that has sb3-contrib and torch's CPU build.
"""

from pathlib import Path
from typing import Any

import rljax
from experiments.benchmarks.timing import measure, report, run_peer
from experiments.driver import Report, run_driver

STANDARD: dict[str, Any] = {
    "num_envs": 2,
    "rollout_length": 512,
    "cg_iterations": 15,
    "cg_damping": 1e-3,
    "gae_lambda": 0.98,
    "critic_epochs": 20,
    "batch_size": 512,
    "critic_learning_rate": 1e-3,
    "hidden_sizes": (64, 64),
}
WORKLOADS: dict[str, dict[str, Any]] = {
    "2 × 512 steps": STANDARD,
    "2 × 51 steps": STANDARD | {"rollout_length": 51, "batch_size": 51},
    "20 × 512 steps": STANDARD | {"num_envs": 20, "batch_size": 5120},
}


def compare(settings: dict[str, Any], steps: int) -> dict[str, Any]:
    env = rljax.make("CartPole-v1")
    ours = measure(lambda: rljax.train(rljax.TRPO(**settings), env, steps=steps), 3)
    row = {
        "compile_s": ours.compile,
        "steps_per_s": ours.result.steps / ours.warm,
        "final_return": float(rljax.evaluate(ours.result.policy, env, episodes=16).mean()),
    }
    script = Path(__file__).parent / "peers" / "sb3_trpo.py"
    if peer := run_peer("SB3_PYTHON", script, steps=steps, **settings):
        row |= {f"peer_{name}": value for name, value in peer.items()}
        row["speedup"] = row["steps_per_s"] / peer["steps_per_s"]
    return row


def experiment(quick: bool) -> Report:
    names, steps = (list(WORKLOADS)[:1], 2_000) if quick else (list(WORKLOADS), 100_000)
    return report([{"workload": name} | compare(WORKLOADS[name], steps) for name in names])


if __name__ == "__main__":
    run_driver(experiment)
