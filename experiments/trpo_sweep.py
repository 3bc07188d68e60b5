"""TRPO on CartPole: how the size of the trust region sets the pace of learning."""

import matplotlib.pyplot as plt

import rljax
from experiments.driver import Report, main


def experiment(quick: bool) -> Report:
    result = rljax.sweep(
        rljax.TRPO(),
        "CartPole-v1",
        {"max_kl": [0.0003, 0.001, 0.01, 0.3]},
        seeds=2 if quick else 8,
        steps=4_000 if quick else 100_000,
    )
    table = result.summary()
    print(f"Final return, with its 95% interval over seeds:\n{table.round(1)}")

    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    result.plot(ax=ax).set(title="TRPO on CartPole-v1: mean over seeds, with 95% bands")
    return {"best": result.best(), "settings": table.reset_index().to_dict("records")}, figure


if __name__ == "__main__":
    main(experiment)
