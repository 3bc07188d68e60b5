"""Times one of rejax's algorithms, with the settings given as JSON."""

import json
import os
import resource
import sys
import time
from typing import Any

if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    seeds, cores = settings["seeds"], len(os.sched_getaffinity(0))
    # One device for each core, which is the peer's fastest way to run many seeds on a CPU.
    devices = cores if seeds % cores == 0 else 1
    os.environ["JAX_NUM_CPU_DEVICES"] = str(devices)

    import jax
    import rejax

    algo = rejax.get_algo(settings["algorithm"]).create(
        **settings["config"], skip_initial_evaluation=True
    )
    evaluate = algo.eval_callback
    algo = algo.replace(eval_callback=lambda *_: None)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    if seeds == 1:
        train, keys = jax.jit(algo.train), keys[0]
    else:
        train, keys = jax.pmap(jax.vmap(algo.train)), keys.reshape(devices, -1, 2)

    def once() -> tuple[Any, float]:
        began = time.perf_counter()
        state, _ = jax.block_until_ready(train(keys))
        return state, time.perf_counter() - began

    state, first = once()
    warm = min(once()[1] for _ in range(2))
    leading = 0 if seeds == 1 else 2
    states = jax.tree.map(lambda x: jax.device_get(x).reshape(seeds, *x.shape[leading:]), state)
    _, returns = jax.jit(jax.vmap(lambda x: evaluate(algo, x, jax.random.PRNGKey(1))))(states)
    result = {
        "compile_s": max(0.0, first - warm),
        "steps_per_s": int(states.global_step.sum()) / warm,
        "final_return": float(returns.mean()),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(result))
