"""Times sb3-contrib's TRPO on CartPole, with the settings given as JSON."""

import json
import os
import sys
import time

import torch
from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = TRPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", settings["num_envs"], seed=0),
        n_steps=settings["rollout_length"],
        batch_size=settings["batch_size"],
        cg_max_steps=settings["cg_iterations"],
        cg_damping=settings["cg_damping"],
        gae_lambda=settings["gae_lambda"],
        n_critic_updates=settings["critic_epochs"],
        learning_rate=settings["critic_learning_rate"],
        policy_kwargs={"net_arch": settings["hidden_sizes"]},
        seed=0,
    )
    model.learn(1)
    began = time.perf_counter()
    model.learn(settings["steps"])
    speed = model.num_timesteps / (time.perf_counter() - began)
    final_return, _ = evaluate_policy(model, model.get_env(), 16)
    print(json.dumps({"steps_per_s": speed, "final_return": final_return}))
