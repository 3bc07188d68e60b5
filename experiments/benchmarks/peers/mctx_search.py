"""Times mctx's two policies on a deterministic table, given as JSON, and reports the faster."""

import json
import sys
import timeit
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np

if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    successors, rewards, values, states = (
        jnp.array(settings[name]) for name in ("successors", "rewards", "values", "states")
    )
    logits, discount = jnp.zeros((len(states), 4)), jnp.full(len(states), settings["discount"])

    def step(params: Any, key: Any, action: Any, state: Any) -> Any:
        reached = successors[state, action]
        return mctx.RecurrentFnOutput(
            reward=rewards[state, action],
            discount=discount,
            prior_logits=logits,
            value=values[reached],
        ), reached

    def attempt(policy: Any) -> dict[str, Any]:
        @jax.jit
        def search(key: Any, states: Any) -> Any:
            root = mctx.RootFnOutput(prior_logits=logits, value=values[states], embedding=states)
            found = policy(None, key, root, step, settings["simulations"])
            return found.action_weights.argmax(-1), found.search_tree.node_visits

        results = []
        first, *warm = timeit.repeat(
            lambda: results.append(jax.device_get(search(jax.random.key(0), states))),
            number=1,
            repeat=1 + settings["repeats"],
        )
        actions, visits = results[-1]
        depth = float(np.mean(visits[:, 1:].sum(1)) / settings["simulations"])
        times = {"first": first, "warm": min(warm)}
        return times | {"actions": actions.tolist(), "depth": depth, "policy": policy.__name__}

    runs = map(attempt, (mctx.muzero_policy, mctx.gumbel_muzero_policy))
    print(json.dumps(min(runs, key=lambda run: run["warm"])))
