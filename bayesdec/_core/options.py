"""Settings that affect time and memory, never results."""

from types import EllipsisType

from bayesdec._core.arrays import as_count, as_number
from bayesdec._core.errors import InputError, TooLargeError

_ALWAYS_FITS = 1e7  # bytes, for which the system is not asked

BLOCK_SIZE = 2**18
OPTIONS: dict = {
    "progressbar": True,
    "threads": None,
    "max_memory": None,
    "block_size": BLOCK_SIZE,
    "accelerate": True,
}


class set_options:
    """Change settings for good or, in a ``with`` statement, for a while.

    Those that are not given stay as they are.

    Parameters
    ----------
    progressbar : bool, default True
        Show a progress bar once a computation has run for two seconds.
    threads : int or None, default None
        Threads for scoring. None follows the limit on BLAS and OpenMP, as set by
        ``OMP_NUM_THREADS`` or threadpoolctl, and ``NUMBA_NUM_THREADS``.
    max_memory : float or None, default None
        Bytes that one result may take; larger ones are refused before any work is done.
        None is half of the memory available at that moment.
    block_size : int, default 262144
        Draws × rows that are evaluated at a time.
    accelerate : bool, default True
        Use Numba kernels for large jobs, and compress a forecast's draws. Without, NumPy evaluates
        every draw. The two agree to about 1e-12 or, for large forecasts, to 1e-6.

    Examples
    --------
    >>> import bayesdec as bd
    >>> with bd.set_options(progressbar=False, threads=1):
    ...     decision = bd.decide(bd.Predictive.from_point([[0.3, 0.7]]))
    """

    def __init__(
        self,
        *,
        progressbar: bool | EllipsisType = ...,
        threads: int | EllipsisType | None = ...,
        max_memory: float | EllipsisType | None = ...,
        block_size: int | EllipsisType = ...,
        accelerate: bool | EllipsisType = ...,
    ) -> None:
        options: dict = {}
        for name, flag in (("progressbar", progressbar), ("accelerate", accelerate)):
            if isinstance(flag, str):
                raise InputError(f"`{name}` must be True or False, got {flag!r}.")
            if flag is not ...:
                options[name] = flag
        if threads is not ...:
            options["threads"] = None if threads is None else as_count(threads, "threads")
        if max_memory is not ...:
            options["max_memory"] = (
                None if max_memory is None else as_number(max_memory, "max_memory", low=0)
            )
        if block_size is not ...:
            options["block_size"] = as_count(block_size, "block_size")
        self._previous = {name: OPTIONS[name] for name in options}
        OPTIONS.update(options)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        OPTIONS.update(self._previous)


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Refuse work whose arrays would not fit."""
    limit = OPTIONS["max_memory"]
    if limit is None:
        if n_bytes < _ALWAYS_FITS:
            return
        import psutil

        limit = psutil.virtual_memory().available / 2
    if n_bytes > limit:
        raise TooLargeError(
            f"{what} would need {_readable(n_bytes)} of memory; the limit is {_readable(limit)}. "
            f"{alternative} To raise the limit, call bd.set_options(max_memory=<bytes>)."
        )


def require_room_to_read(n_bytes: float, what: str, alternative: str) -> None:
    """Do the same for a copy of an argument, which may be a mere view or range, if it is large."""
    if n_bytes >= _ALWAYS_FITS:
        require_memory(n_bytes, what, alternative)


def _readable(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.3g} MB"
