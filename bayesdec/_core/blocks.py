"""Running a computation over blocks of rows, so that memory follows the block."""

from collections.abc import Callable
from typing import Any

from bayesdec._core.options import OPTIONS
from bayesdec._core.source import Source


def progress(total: int | None, description: str, unit: str = "row") -> Any:
    """Return a progress bar that stays hidden unless the work turns out to be long."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        delay=2,
        leave=False,
        disable=not OPTIONS["progressbar"],
    )


def row_blocks(n_obs: int, per_row: int) -> list[slice]:
    """Split rows of `per_row` values each into blocks of the configured size."""
    step = max(1, OPTIONS["block_size"] // max(per_row, 1))
    return [slice(start, min(start + step, n_obs)) for start in range(0, n_obs, step)]


def for_each_block(
    source: Source, work: Callable[[slice], None], description: str, *, in_order: bool = False
) -> None:
    """Call `work` on each block of rows; it stores its own results."""
    with progress(source.n_obs, description) as bar:
        for rows in row_blocks(source.n_obs, source.n_sample * max(1, source.n_outcome // 2)):
            work(rows)
            bar.update(rows.stop - rows.start)
