"""Writes that are whole or absent, in three formats: JSON, netCDF and orbax."""

import contextlib
import importlib.metadata
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rljax.core.struct import register_dataclasses
from rljax.runs.blueprints import describe, rebuild
from rljax.runs.jobs import to_host

FORMAT = 1
UNFINISHED = ".unfinished-"


class StorageError(RuntimeError):
    """A directory cannot be used as asked. Nothing in it has been changed."""


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write a file or a new folder at, which takes the name `path` once it is whole."""
    draft = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        yield draft
        for file in [draft, *draft.rglob("*")]:
            if file.is_file():
                with file.open("r+b") as handle:
                    os.fsync(handle)
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def versions() -> dict[str, str]:
    """Of the packages that decide the numbers."""
    names = ("rljax-lab", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy")
    return {name: importlib.metadata.version(name) for name in names}


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file raises into an error that names it."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} is missing or damaged: {error!r:.200}") from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    """With the format's number."""
    with atomically(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT} | content, indent=1), encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Refuses a format from the future."""
    with reading(path):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format"] > FORMAT:
            raise StorageError(
                f"{path} has format {content['format']}, and this rljax reads up to {FORMAT}. "
                "Upgrade rljax to open it."
            )
    return content


def write_netcdf(path: Path, data: Any) -> None:
    """By way of memory, because HDF5 does not survive a full disk."""
    from xarray.backends import H5NetCDFStore

    buffer = io.BytesIO()
    # While a Dask client exists, xarray's own lock would go through its scheduler.
    with H5NetCDFStore.open(buffer, mode="w", lock=False) as store:
        data.dump_to_store(store)
    with atomically(path) as draft:
        draft.write_bytes(buffer.getvalue())


def write_arrays(folder: Path, groups: dict[str, Sequence[np.ndarray]]) -> dict[str, Any]:
    """Save lists of arrays as one orbax checkpoint, and return what `read_arrays` needs."""
    import orbax.checkpoint as ocp

    # Orbax takes neither empty arrays nor an empty tree.
    full = {f"{g}_{i}": x for g, arrays in groups.items() for i, x in enumerate(arrays) if x.size}
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(folder.absolute(), full | {"format": np.array(FORMAT)})
    return {g: [[x.shape, x.dtype.name] for x in arrays] for g, arrays in groups.items()}


def read_arrays(folder: Path, shapes: dict[str, Any]) -> dict[str, list[np.ndarray]]:
    """Undo `write_arrays`."""
    import orbax.checkpoint as ocp

    with reading(folder), ocp.PyTreeCheckpointer() as checkpointer:
        full = checkpointer.restore(folder.absolute())
        return {
            group: [
                np.asarray(full[f"{group}_{i}"]) if all(shape) else np.empty(shape, dtype)
                for i, (shape, dtype) in enumerate(kinds)
            ]
            for group, kinds in shapes.items()
        }


def save_policy(policy: Any, path: str | os.PathLike[str]) -> None:
    """Save a policy by itself, normaliser included, in a new folder. It holds no pickle."""
    path = Path(path)
    if not hasattr(policy, "act"):
        raise TypeError(f"{type(policy).__name__} is not a policy. Pass run.policy.")
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise StorageError(f"{path} exists and is not empty. Choose a new folder, or delete it.")
    leaves = to_host(register_dataclasses(policy))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as draft:
        draft.mkdir()
        shapes = write_arrays(draft / "arrays", {"policy": leaves})
        content = {"versions": versions(), "policy": describe(policy), "shapes": shapes}
        write_json(draft / "policy.json", content)


def load_policy(path: str | os.PathLike[str], using: Iterable[Any] = ()) -> Any:
    """Load what `save_policy` wrote.

    Args:
        using: Your own classes and functions that the policy is made of, such as a flax module, or
            the algorithm and the environment that hold them.
    """
    content = read_json(Path(path) / "policy.json")
    leaves = read_arrays(Path(path) / "arrays", content["shapes"])["policy"]
    return rebuild(content["policy"], leaves, using)
