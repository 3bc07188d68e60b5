"""The `rljax` command."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import tyro
from tyro.conf import Positional

import rljax
from rljax.core.checks import unknown
from rljax.runs import presets
from rljax.runs.settings import configured, literal

_ABOUT = """Reinforcement learning sweeps.

Exit codes: 0 done; 1 every run diverged, or the disk or the memory failed; 2 bad input, or a
directory that cannot be used; 130 interrupted, and the same command goes on from there.
"""


def algorithms() -> dict[str, Any]:
    """By lower-case name, the classes that can be built with no arguments."""
    return {
        name.lower(): cls
        for name, cls in sorted(vars(rljax).items())
        if hasattr(cls, "steps_per_iteration")
        and dataclasses.is_dataclass(cls)
        and all(
            field.default is not dataclasses.MISSING
            or field.default_factory is not dataclasses.MISSING
            for field in dataclasses.fields(cls)
        )
    }


def _assignments(texts: Sequence[str], several: bool) -> dict[str, Any]:
    found = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not (name and equals and values) or name in found:
            raise ValueError(f"Write {text!r} as FIELD=VALUE, with no spaces, and each field once.")
        listed = literal(f"[{values}]")
        listed = listed if isinstance(listed, list) else list(map(literal, values.split(",")))
        found[name] = listed if several else literal(values)
    return found


def sweep(
    algorithm: Positional[str],
    env: Positional[str],
    steps: float | None = None,
    seeds: int = 8,
    grid: tuple[str, ...] = (),
    set: tuple[str, ...] = (),
    preset: bool = False,
    directory: Path | None = None,
    eval_episodes: int = 16,
    x64: bool = False,
) -> int:
    """Train every setting on every seed, and print the final returns.

    Example: rljax sweep trpo CartPole-v1 --steps 1e5 --grid max_kl=0.003,0.01 env.gravity=9.8,15

    Args:
        algorithm: A name from `rljax list algorithms`.
        env: A name from `rljax list environments`.
        steps: Environment steps per run. By default the preset's, or 100,000.
        seeds: The number of seeds.
        grid: Fields to sweep, each as FIELD=A,B,C. Tuples too: "hidden_sizes=(32,32),(64,64)".
        set: Fields to fix, each as FIELD=VALUE.
        preset: Start from the tuned settings, and not from the defaults.
        directory: Where to save. The same command then goes on from where it stopped.
        eval_episodes: The episodes in each run's final return.
        x64: Compute in float64.
    """
    import jax

    if preset:
        algo, problem, budget = rljax.preset(algorithm.lower(), env)
    elif algorithm.lower() in algorithms():
        algo, problem, budget = algorithms()[algorithm.lower()](), None, 100_000
    else:
        raise ValueError(unknown("algorithm", algorithm, algorithms()))
    with jax.enable_x64(x64 or jax.config.read("jax_enable_x64")):
        result = rljax.sweep(
            *configured(algo, problem or rljax.make(env), _assignments(set, several=False)),
            _assignments(grid, several=True),
            steps=budget if steps is None else steps,  # type: ignore[arg-type]
            seeds=seeds,
            eval_episodes=eval_episodes,
            directory=directory,
        )
    return _show(result)


def report(directory: Positional[Path], figure: Path | None = None, csv: Path | None = None) -> int:
    """Print the results in a directory, finished or not.

    Args:
        directory: The directory of a sweep or a run.
        figure: A file for the learning curves, such as curves.png.
        csv: A file for the table.
    """
    from rljax.runs.loading import load_result

    result = load_result(directory)[0]
    print(*(f"{name}: {text}" for name, text in result.data.attrs.items()), sep="\n")
    if csv is not None:
        result.summary().to_csv(csv)
    if figure is not None:
        result.plot().figure.savefig(figure, dpi=130)  # type: ignore[union-attr]
    return _show(result)


def _show(result: Any) -> int:
    print(result.headline(), result.summary().to_string(float_format="{:.4g}".format), sep="\n")
    if result.fields and result.data["final_return"].count():
        print(f"Best: {result.best()}")
    return int(result.data["diverged"].all())


def list_names(
    what: Positional[Literal["algorithms", "environments", "presets"] | None] = None,
) -> int:
    """List the names that `rljax sweep` accepts.

    Args:
        what: By default, all three.
    """
    listings = {
        "algorithms": algorithms,
        "environments": rljax.envs.names,
        "presets": lambda: map(" ".join, presets.presets()),
    }
    for title, names in listings.items():
        if what in (None, title):
            print(*([f"{title}:"] if what is None else []), *names(), sep="\n" if what else "\n  ")
    return 0


def main(args: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    commands: Any = {"sweep": sweep, "report": report, "list": list_names}
    try:
        return tyro.extras.subcommand_cli_from_dict(
            commands, prog="rljax", description=_ABOUT, args=args
        )
    except KeyboardInterrupt:
        print("rljax: interrupted.", file=sys.stderr)
        return 130
    except (ValueError, TypeError, rljax.StorageError, OSError, MemoryError) as error:
        print(f"rljax: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError | MemoryError) else 2
