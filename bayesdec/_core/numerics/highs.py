"""Linear programmes, by HiGHS."""

from typing import Any

import numpy as np
import scipy

from bayesdec._core.errors import BayesdecError

LP_BYTES = 200.0  # that SciPy and HiGHS take per coefficient


def linear_programme(cost: np.ndarray, **problem: object) -> Any:
    """Minimise with HiGHS, as tightly as it allows."""
    for method, tolerance in (("highs", 1e-10), ("highs", 1e-7), ("highs-ipm", 1e-7)):
        options = {f"{side}_feasibility_tolerance": tolerance for side in ("primal", "dual")}
        found = scipy.optimize.linprog(cost, method=method, options=options, **problem)
        if found.success:
            return found
    raise BayesdecError(f"HiGHS could not solve the linear programme: {found.message}")
