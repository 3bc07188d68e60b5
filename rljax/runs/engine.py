"""Runs members to the end of their budget, in chunks, on every core."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from rljax.core.algorithm import check_budget
from rljax.core.backend import on_cpu, piece_width
from rljax.runs.history import History, step_grid
from rljax.runs.programs import Member, Programs, programs_for, signature, state_bytes
from rljax.runs.results import Run


def iterations_for(member: Member, steps: int) -> int:
    """The whole iterations that cover a budget."""
    return -(-steps // member.algo.steps_per_iteration)


def run_members(
    members: Sequence[Member],
    steps: int,
    *,
    eval_episodes: int,
    history_points: int,
    keep_states: bool,
    progress: bool | None,
) -> list[Run]:
    """Run every member. Their histories share the grid of the one with the longest iterations."""
    budgets = [iterations_for(m, steps) * m.algo.steps_per_iteration for m in members]
    check_budget(max(budgets))
    coarsest = max(members, key=lambda member: member.algo.steps_per_iteration)
    grid = step_grid(
        coarsest.algo.steps_per_iteration, iterations_for(coarsest, steps), history_points
    )
    pieces = _plan(members, eval_episodes)
    x64, stop = jax.config.read("jax_enable_x64"), threading.Event()

    with _progress_bar(sum(budgets), progress) as bar:

        def report(taken: int) -> None:
            if stop.is_set():
                raise InterruptedError
            with bar.get_lock():
                bar.update(taken)

        def run(piece: tuple[list[int], int | None, Programs]) -> list[Run]:
            indices, width, programs = piece
            with jax.enable_x64(x64):  # The setting may be local to the caller's thread.
                chosen = [members[i] for i in indices]
                return _run_piece(chosen, width, programs, steps, grid, keep_states, report)

        pool = ThreadPoolExecutor(_cores() if on_cpu() else 1)
        try:
            finished = list((map if len(pieces) == 1 else pool.map)(run, pieces))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

    by_index = {
        index: run
        for (indices, _, _), runs in zip(pieces, finished, strict=True)
        for index, run in zip(indices, runs, strict=True)
    }
    return [by_index[index] for index in range(len(members))]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _progress_bar(total: int, progress: bool | None) -> Any:
    # With disable=None, tqdm shows in a terminal or a notebook, and stays out of logs.
    disable = None if progress is None else not progress
    return tqdm(total=total, unit="step", unit_scale=True, leave=False, disable=disable)


def _plan(
    members: Sequence[Member], eval_episodes: int
) -> list[tuple[list[int], int | None, Programs]]:
    """Split the members into pieces. On a CPU each runs alone, so it equals `train` bit for bit."""
    groups: dict[Any, list[int]] = {}
    for index, member in enumerate(members):
        groups.setdefault(signature(member), []).append(index)
    pieces = []
    for indices in groups.values():
        first = members[indices[0]]
        size = 1 if on_cpu() else piece_width(len(indices), state_bytes(first))
        width = None if size == 1 else size
        programs = programs_for(first, width, eval_episodes)
        pieces += [(indices[i : i + size], width, programs) for i in range(0, len(indices), size)]
    return pieces


def _run_piece(
    members: list[Member],
    width: int | None,
    programs: Programs,
    steps: int,
    grid: np.ndarray,
    keep_states: bool,
    report: Callable[[int], None],
) -> list[Run]:
    piece = members[0]
    if width is not None:
        padded = members + members[:1] * (width - len(members))
        piece = jax.tree.map(lambda *xs: jnp.stack(xs).astype(jnp.result_type(xs[0])), *padded)

    def split(tree: Any) -> list[Any]:
        if width is None:
            return [tree]
        return [jax.tree.map(lambda x, i=i: x[i], tree) for i in range(len(members))]

    per_iteration = members[0].algo.steps_per_iteration
    iterations = left = iterations_for(members[0], steps)
    histories = [History(grid, per_iteration) for _ in members]
    state = programs.start(piece)
    while left:
        count = min(left, programs.chunk.iterations)
        began = time.perf_counter()
        state, metrics = programs.advance(piece, state, np.int32(count))
        metrics = {name: np.asarray(rows) for name, rows in metrics.items()}
        jax.block_until_ready(state)
        programs.chunk.adapt(count, time.perf_counter() - began)
        for history, rows in zip(histories, split(metrics), strict=True):
            history.add(rows, count)
        left -= count
        report(count * per_iteration * len(members))

    outcomes = split(programs.finish(piece, state))
    states = split(state) if keep_states else [None] * len(members)
    return [
        Run(
            algo=member.algo,
            env=member.env,
            seed=int(member.seed),
            steps=iterations * per_iteration,
            policy=outcome.policy,
            state=state,
            history=history.curves(),
            diverged=bool(outcome.diverged),
            final_return=None if outcome.final_return is None else float(outcome.final_return),
        )
        for member, outcome, state, history in zip(
            members, outcomes, states, histories, strict=True
        )
    ]
