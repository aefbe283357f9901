"""How many threads scoring may use, and keeping BLAS from adding its own."""

import contextlib
import os
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from bayesdec._base.options import OPTIONS

_BLAS_IS_HELD = threading.Lock()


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
