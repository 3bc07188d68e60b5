"""The bias and variance of each policy gradient estimator, on an MDP whose gradient is known.

An estimate is the step that the learner itself takes from one episode, under SGD at rate 1.
"""

from typing import Any

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd

import rljax
from experiments.driver import Report, main
from rljax import dp

STATES, ACTIONS, HORIZON = 10, 4, 100  # The discount leaves 3e-5 of the return beyond the horizon.


def table(columns: int) -> rljax.Direct:
    """On one-hot states, a linear map is a table."""
    return rljax.Direct(nn.Dense(columns, use_bias=False))


def estimator(kind: Any, **settings: Any) -> Any:
    return kind(
        **{"discount_weighting": True, "critic_network": table(1)} | settings,
        network=table(ACTIONS),
        optimizer=optax.sgd,
        learning_rate=1,
        num_envs=1,
        rollout_length=HORIZON,
        max_grad_norm=None,
        normalize_rewards=False,
    )


@jax.jit
def estimates(algo: Any, mdp: rljax.MDP, logits: Any, critic: Any, keys: jax.Array) -> jax.Array:
    """One estimate of the gradient in the logits for each key."""

    def holding(learner: Any, entries: Any) -> Any:
        params = jax.tree.map(lambda x: entries.reshape(x.shape), learner.params)
        return learner._replace(params=params)

    def one(key: jax.Array) -> jax.Array:
        state = algo.init(key, mdp)
        state = state._replace(actor=holding(state.actor, logits))
        if critic is not None:
            state = state._replace(critic=holding(state.critic, critic))
        (moved,) = jax.tree.leaves(algo.step(state, mdp)[0].actor.params)
        return HORIZON * (moved - logits)

    return jax.lax.map(one, keys)


def experiment(quick: bool) -> Report:
    mdp = rljax.problems.garnet(STATES, ACTIONS, 3, discount=0.9).replace(time_limit=HORIZON)
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(STATES, ACTIONS))
    gradient = np.asarray(dp.policy_gradient(mdp, logits))
    values = dp.evaluate_policy(mdp, dp.softmax_policy(mdp, logits))
    q_values = dp.q_values(mdp, values)
    wrong_values, wrong_q = (x + 0.5 * rng.normal(size=x.shape) for x in (values, q_values))

    a2c, q_critic = (
        estimator(rljax.A2C),
        estimator(rljax.QActorCritic, critic_network=table(ACTIONS)),
    )
    cases: dict[str, Any] = {
        f"A2C, λ = {weight}, {label} V": (a2c.replace(gae_lambda=weight), critic)
        for label, critic in {"exact": values, "wrong": wrong_values}.items()
        for weight in (0, 0.5, 0.9)
    }
    if not quick:
        cases |= {
            "Q actor-critic, exact Q": (q_critic, q_values),
            "Q actor-critic, wrong Q": (q_critic, wrong_q),
            "REINFORCE": (estimator(rljax.REINFORCE, baseline=False), None),
            "REINFORCE, exact baseline": (estimator(rljax.REINFORCE), values),
            "REINFORCE, wrong baseline": (estimator(rljax.REINFORCE), wrong_values),
            "REINFORCE, exact baseline, no γ^t": (
                estimator(rljax.REINFORCE, discount_weighting=False),
                values,
            ),
        }

    keys = jax.random.split(jax.random.key(0), 200 if quick else 25_000)
    size, rows = np.linalg.norm(gradient), []
    for name, (algo, critic) in cases.items():
        drawn = np.asarray(estimates(algo, mdp, logits, critic, keys), float)
        mean, variance = drawn.mean(0), drawn.var(0).sum() / size**2
        row = {"estimator": name, "bias": np.linalg.norm(mean - gradient) / size}
        row |= {"noise_floor": np.sqrt(variance / len(keys)), "variance": variance}
        rows.append(row | {"cosine": np.vdot(mean, gradient) / np.linalg.norm(mean) / size})
    found = pd.DataFrame(rows).set_index("estimator")
    print(f"Relative to the gradient's norm:\n{found.to_string(float_format='{:.3g}'.format)}")

    figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained", sharey=True)
    axes[0].barh(found.index, found["bias"], log=True)
    axes[0].plot(found["noise_floor"], found.index, "k|", markersize=12, label="sampling error")
    axes[0].set(xlabel="‖mean estimate - ∇J‖ / ‖∇J‖", title="Bias")
    axes[0].legend(frameon=False)
    axes[0].invert_yaxis()
    axes[1].barh(found.index, found["variance"], log=True, color="C1")
    axes[1].set(xlabel="total variance / ‖∇J‖²", title="Variance of one episode's estimate")
    return {"episodes": len(keys), "rows": rows}, figure


if __name__ == "__main__":
    main(experiment)
