"""Finding the rows that a variable observes, where the table also holds censored ones."""

import numpy as np
import pandas as pd
import scipy

from bayesdec._scoring.rows.readings import as_numbers

_FLAGS = 3  # values that a column of events may have


def observed_rows(table: object, observed: np.ndarray) -> pd.DataFrame | None:
    """Return those that one column flags, and in which another rises with the observed values.

    The flag is left out: it is known only afterwards, so it is no input.
    """
    if not isinstance(table, pd.DataFrame) or not 1 < observed.size < len(table):
        return None
    columns = [column for _, column in table.items()]
    numbers = [x for x in map(as_numbers, columns) if x is not None]
    ranks = scipy.stats.rankdata(observed)
    for at, column in enumerate(columns):
        codes, labels = pd.factorize(column.astype(str))
        for rows in (codes == code for code in range(len(labels)) if len(labels) <= _FLAGS):
            if rows.sum() == observed.size:
                if any(np.array_equal(scipy.stats.rankdata(x[rows]), ranks) for x in numbers):
                    return table.iloc[rows, np.arange(len(columns)) != at]
    return None
