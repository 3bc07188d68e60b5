"""Successive halving beside the full grid: 27 settings of Q-learning on the 8×8 FrozenLake.

Each winner is run again on fresh seeds, and judged by the exact value of its policies.
"""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import rljax
from experiments.driver import Report, main
from rljax.runs.statistics import mean_interval

GRID = {
    "learning_rate": [0.02, 0.1, 0.5],
    "exploration.epsilon": [0.01, 0.1, 0.5],
    "initial_value": [0.0, 0.5, 5.0],
}


def experiment(quick: bool) -> Report:
    lake = rljax.MDP.from_gymnasium(gymnasium.make("FrozenLake8x8-v1"))
    steps, seeds, fresh = (9_000, 2, 2) if quick else (1_800_000, 8, 32)
    summary: dict = {"optimum": float(rljax.solve(lake).values @ lake.initial)}
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for ax, search in zip(axes, (rljax.sweep, rljax.successive_halving), strict=True):
        algo = rljax.QLearning(learning_rate=0.1)
        options: dict = {} if search is rljax.sweep else {"rounds": 4, "factor": 2}
        options |= {"steps": steps, "seeds": range(100, 100 + seeds), "eval_episodes": 256}
        result = search(algo, lake, GRID, **options)
        best = result.best(fresh_seeds=range(1000, 1000 + fresh))
        assert best.fresh is not None
        policies = [best.fresh.run(seed=1000 + i).policy for i in range(fresh)]
        values = [rljax.dp.evaluate_policy(lake, policy) @ lake.initial for policy in policies]
        summary[search.__name__] = {
            "best": dict(best),
            "steps": int(result.data["steps"].sum()),
            "fresh_value_and_interval": np.round(mean_interval(values), 4).tolist(),
        }
        print(search.__name__, summary[search.__name__])
        result.plot(ax=ax).set(title=search.__name__.replace("_", " "))
    return summary, figure


if __name__ == "__main__":
    main(experiment)
