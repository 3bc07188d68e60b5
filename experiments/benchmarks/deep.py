"""PPO, DQN and TD3 beside rejax, at equal settings, and DQN's speed by the size of its buffer.

REJAX_PYTHON names the Python of an environment that has rejax 0.1.3 and gymnax 0.0.9. WORKLOADS is
a regular expression that picks rows by name.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import rljax
from experiments.benchmarks.timing import measure, report, run_peer
from experiments.driver import Report, run_driver


class Workload(NamedTuple):
    algo: Any
    env: str
    steps: int
    seeds: int = 1


def ppo(num_envs: int = 5, rollout_length: int = 100) -> rljax.PPO:
    return rljax.PPO(
        num_envs=num_envs,
        rollout_length=rollout_length,
        batch_size=num_envs * rollout_length // 5,
        epochs=5,
        critic_epochs=5,
        learning_rate=7.5e-4,
        critic_learning_rate=7.5e-4,
        entropy_weight=0.01,
    )


DQN: Any = rljax.DQN(
    num_envs=10, updates_per_step=5, batch_size=100, buffer_size=50_000, warmup_steps=5000
)
TD3: Any = rljax.TD3(batch_size=100)
WORKLOADS = {
    "PPO": Workload(ppo(), "CartPole-v1", 100_000),
    "PPO, 16 seeds": Workload(ppo(), "CartPole-v1", 50_000, seeds=16),
    "DQN": Workload(DQN, "CartPole-v1", 40_000),
    "TD3": Workload(TD3, "Pendulum-v1", 10_000),
    "PPO, batch 10": Workload(ppo(rollout_length=10), "CartPole-v1", 20_000),
    "PPO, batch 1000": Workload(ppo(num_envs=50), "CartPole-v1", 200_000),
    "DQN, batch 10": Workload(DQN.replace(batch_size=10), "CartPole-v1", 20_000),
    "DQN, batch 1000": Workload(DQN.replace(batch_size=1000), "CartPole-v1", 8000),
    "TD3, batch 10": Workload(TD3.replace(batch_size=10), "Pendulum-v1", 8000),
    "TD3, batch 1000": Workload(TD3.replace(batch_size=1000), "Pendulum-v1", 2400),
}
# The warm-up fills the buffer, so that the timed steps read from all of it.
BUFFERS = {"buffer of 10,000": 10_000, "buffer of 1,000,000": 1_000_000}


def rejax_config(algo: Any) -> dict[str, Any]:
    """The same settings under rejax's names."""
    layers = {"activation": algo.activation.__name__}
    config = {"num_envs": algo.num_envs, "learning_rate": float(algo.learning_rate)}
    if isinstance(algo, rljax.PPO):
        return config | {
            "agent_kwargs": layers,
            "num_steps": algo.rollout_length,
            "num_epochs": algo.epochs,
            "num_minibatches": algo.steps_per_iteration // algo.batch_size,
            "ent_coef": float(algo.entropy_weight),
            "max_grad_norm": algo.max_grad_norm,
            "normalize_rewards": algo.normalize_rewards,
        }
    config |= {
        "num_epochs": algo.updates_per_step,
        "batch_size": algo.batch_size,
        "buffer_size": algo.buffer_size,
        "fill_buffer": int(algo.warmup_steps),
    }
    if isinstance(algo, rljax.DQN):
        copies = {"polyak": 0.0, "target_update_freq": int(algo.target_period)}
        return config | copies | {"agent_kwargs": layers, "exploration_fraction": 0.25}
    # rejax measures noise in the action's own units, and Pendulum's half-width is 2.
    noises = {"exploration_noise": 0.4, "target_noise": 0.4, "target_noise_clip": 1.0}
    return config | noises | {"actor_kwargs": layers, "critic_kwargs": {**layers}, "polyak": 0.995}


def compare(algo: Any, name: str, steps: int, seeds: int) -> dict[str, Any]:
    env = rljax.make(name)
    if seeds == 1:
        ours = measure(lambda: rljax.train(algo, env, steps=steps), 2)
        final_return = rljax.evaluate(ours.result.policy, env, episodes=128).mean()
    else:
        ours = measure(lambda: rljax.sweep(algo, env, seeds=seeds, steps=steps), 2)
        final_return = ours.result.data["final_return"].mean()
    row = {
        "compile_s": ours.compile,
        "steps_per_s": seeds * steps / ours.warm,
        "final_return": float(final_return),
    }
    config = rejax_config(algo) | {"env": name, "total_timesteps": steps, "eval_freq": steps}
    settings = {"algorithm": type(algo).__name__.lower(), "config": config, "seeds": seeds}
    if peer := run_peer("REJAX_PYTHON", Path(__file__).parent / "peers/rejax_deep.py", **settings):
        row |= {f"peer_{name}": value for name, value in peer.items()}
        row["speedup"] = row["steps_per_s"] / peer["steps_per_s"]
    return row


def with_full_buffer(size: int, steps: int = 80_000) -> dict[str, Any]:
    algo, env = DQN.replace(buffer_size=size, warmup_steps=size), rljax.make("CartPole-v1")
    state = rljax.train(algo, env, steps=size).state
    timing = measure(lambda: rljax.train(algo, env, steps=steps, state=state), 1)
    return {"steps_per_s": steps / timing.warm}


def experiment(quick: bool) -> Report:
    if quick:
        return report([{"workload": "PPO"} | compare(*WORKLOADS["PPO"]._replace(steps=1000))])
    wanted = re.compile(os.environ.get("WORKLOADS", "")).search
    rows = [{"workload": name} | compare(*x) for name, x in WORKLOADS.items() if wanted(name)]
    rows += [{"workload": n} | with_full_buffer(size) for n, size in BUFFERS.items() if wanted(n)]
    return report(rows)


if __name__ == "__main__":
    run_driver(experiment)
