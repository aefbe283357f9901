"""Running a computation over blocks of rows, on a few threads, so that memory follows the block."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from bayesdec._core.options import OPTIONS

_BLOCKS_PER_TASK = 8
_COPIED = 2**20  # values that a thread copies at a time
_INLINE = ContextVar("inline", default=False)
_BLAS_IS_HELD = threading.Lock()


@contextlib.contextmanager
def run_inline() -> Iterator[None]:
    """Use no further threads and no progress bar for the work that this thread does."""
    token = _INLINE.set(True)
    try:
        yield
    finally:
        _INLINE.reset(token)


def progress(total: int | None, description: str, unit: str = "row") -> Any:
    """Return a progress bar that stays hidden unless the work turns out to be long."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        delay=2,
        leave=False,
        disable=_INLINE.get() or not OPTIONS["progressbar"],
    )


def split(rows: slice, step: int) -> list[slice]:
    """Cut consecutive rows into pieces of `step`."""
    return [slice(at, min(at + step, rows.stop)) for at in range(rows.start, rows.stop, step)]


def rows_per_block(per_row: int, size: int | None = None) -> int:
    """Return how many rows of `per_row` values each make a block, by default as configured."""
    return max(1, (size or OPTIONS["block_size"]) // max(per_row, 1))


def row_blocks(n_obs: int, per_row: int) -> list[slice]:
    """Split all rows into such blocks."""
    return split(slice(0, n_obs), rows_per_block(per_row))


def for_each_block(
    blocks: list[slice],
    work: Callable[[slice], object],
    description: str,
    *,
    in_order: bool = False,
    finish: Callable[[slice, list], None] | None = None,
    gather: Callable[[Any], object] | None = None,
) -> None:
    """Call `work` on each block of rows, on several threads unless it must run `in_order`.

    It stores its own results, or returns them. `finish` gets those of a few consecutive blocks at
    a time. `gather` gets each in the order of the rows, on the caller's thread, so it may add up.
    """
    size = _BLOCKS_PER_TASK if finish else 1
    tasks = [blocks[i : i + size] for i in range(0, len(blocks), size)]
    stopped = threading.Event()

    def run(task: list[slice]) -> tuple[int, list]:
        results = [work(rows) for rows in task if not stopped.is_set()]
        if finish is not None and not stopped.is_set():
            finish(slice(task[0].start, task[-1].stop), results)
        return task[-1].stop - task[0].start, results if gather else []

    def take(n_rows: int, results: list) -> int:
        for result in results:
            gather(result)  # type: ignore[misc]
        return n_rows

    if len(blocks) <= 1:
        for task in tasks:
            take(*run(task))
        return
    with progress(blocks[-1].stop, description) as bar:
        if in_order or len(tasks) < 2 or _INLINE.get():
            for task in tasks:
                bar.update(take(*run(task)))
            return
        threads = thread_limit()
        with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
            pending: deque[Future] = deque()
            try:
                for task in tasks:
                    pending.append(pool.submit(run, task))
                    if len(pending) > 4 * threads:
                        bar.update(take(*pending.popleft().result()))
                while pending:
                    bar.update(take(*pending.popleft().result()))
            finally:  # after an error or Ctrl-C, only the blocks under way are finished
                stopped.set()


def copy_of(values: np.ndarray) -> np.ndarray:
    """Copy to C-ordered floats. Threads share the first touch of the memory, which takes most."""
    if values.size <= _COPIED:
        return np.array(values, float, order="C")
    copy, step = np.empty(values.shape), max(1, _COPIED * len(values) // values.size)
    parts = split(slice(0, len(copy)), step)
    for_each_block(parts, lambda rows: np.copyto(copy[rows], values[rows]), "Reading")
    return copy


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (loads the BLAS that Numba calls, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def thread_limit() -> int:
    """Return the option if it is set, or else the tightest limit that the user has given."""
    if OPTIONS["threads"] is not None:
        return int(OPTIONS["threads"])
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *(library["num_threads"] for library in _controller().info())]
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return max(1, min(limits + [int(value) for value in settings if value.isdigit()]))


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is global, so only the first caller sets and lifts it."""
    with contextlib.ExitStack() as stack:
        if _BLAS_IS_HELD.acquire(blocking=False):
            stack.callback(_BLAS_IS_HELD.release)
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield
