"""Linear programmes, by SciPy's HiGHS."""

from typing import Any

import numpy as np

from bayesdec._base.errors import BayesdecError

LP_BYTES = 200.0  # that SciPy and HiGHS take per coefficient


def linear_programme(cost: np.ndarray, *, may_fail: bool = False, **problem: Any) -> Any:
    """Minimise with HiGHS, as tightly as it allows; None if infeasible and that `may_fail`."""
    from scipy.optimize import linprog

    for method, tolerance in (("highs", 1e-10), ("highs", 1e-7), ("highs-ipm", 1e-7)):
        options = {f"{side}_feasibility_tolerance": tolerance for side in ("primal", "dual")}
        found = linprog(cost, method=method, options=options, **problem)
        if found.success:
            return found
        if found.status == 2 and may_fail:
            return None
    raise BayesdecError(f"HiGHS could not solve the linear programme: {found.message}")
