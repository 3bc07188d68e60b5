"""Every algorithm on every environment, in both precisions: it must fit, or refuse at the start.

A pair fits if a step and a rollout of its policy can be traced, and the step keeps the state's
types. Nothing is compiled, which would take hours. Of the finite problems, which differ only in
their tables, it takes a dense one, a sparse one and a masked one.
"""

import collections
import functools
import traceback
from pathlib import Path
from typing import Any

import jax
import matplotlib.pyplot as plt

import rljax
from experiments.driver import Report, run_driver
from rljax.core.episodes import episode_returns
from rljax.runs.cli import algorithms

HOME = Path(rljax.__file__).parent
FINITE = ["forest", "cliff_walking", "gambler"]
LEFT_OUT = {"MNISTBandit-bsuite", *rljax.problems.BY_NAME}  # The first downloads its data.


def verdict(algo: Any, env: Any) -> str:
    key = jax.random.key(0)

    def step_and_act(state: Any) -> Any:
        return algo.step(state, env)[0], episode_returns(env, algo.policy(state, env), key, 1)

    try:
        state = jax.eval_shape(functools.partial(algo.init, env=env), key)
    except (TypeError, ValueError) as error:
        is_ours = Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(HOME)
        return f"{'refused' if is_ours else 'failed'}: {error}"
    try:
        after = jax.eval_shape(step_and_act, state)[0]
    except Exception as error:
        return f"failed: {error!r}"
    types = [[(x.shape, x.dtype) for x in jax.tree.leaves(s)] for s in (state, after)]
    return "fits" if types[0] == types[1] else "failed: the state changes type"


def experiment(quick: bool) -> Report:
    names = FINITE[:1] if quick else FINITE + sorted({*rljax.envs.names()} - LEFT_OUT)
    found = collections.defaultdict(list)
    for x64 in (False, True):
        with jax.enable_x64(x64):
            for name in names:
                env = rljax.make(name)
                for kind in algorithms().values():
                    found[verdict(kind(), env)].append(f"{kind.__name__} on {name}, x64={x64}")
                jax.clear_caches()
    counts: Any = collections.Counter()
    for text, pairs in sorted(found.items()):
        print(f"{len(pairs):4} {text:.200} (as {pairs[0]})")
        counts[text.split(":")[0]] += len(pairs)
    if counts["failed"]:
        raise SystemExit(f"{counts['failed']} pairs failed.")
    figure, ax = plt.subplots(layout="constrained")
    ax.bar_label(ax.bar(list(counts), list(counts.values())))
    return {"counts": counts, "pairs": found}, figure


if __name__ == "__main__":
    run_driver(experiment)
