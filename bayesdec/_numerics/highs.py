"""Linear and integer programmes, by SciPy's HiGHS."""

from typing import Any

import numpy as np

from bayesdec._base.errors import BayesdecError

LP_BYTES = 200.0  # that SciPy and HiGHS take per coefficient


def linear_programme(cost: np.ndarray, **problem: Any) -> Any:
    """Minimise with HiGHS, as tightly as it allows."""
    from scipy.optimize import linprog

    for method, tolerance in (("highs", 1e-10), ("highs", 1e-7), ("highs-ipm", 1e-7)):
        options = {f"{side}_feasibility_tolerance": tolerance for side in ("primal", "dual")}
        found = linprog(cost, method=method, options=options, **problem)
        if found.success:
            return found
    raise BayesdecError(f"HiGHS could not solve the linear programme: {found.message}")


def integer_programme(
    cost: np.ndarray, uses: Any, limits: np.ndarray, nodes: int
) -> tuple[np.ndarray, float]:
    """Pick the cheapest items with ``uses @ picked <= limits``, and bound their cost from below.

    Nothing is picked if the search finds no solution within `nodes`.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    found = milp(
        cost,
        integrality=np.ones(len(cost)),
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(uses, ub=limits),
        options={"mip_rel_gap": 0, "node_limit": nodes},
    )
    if found.x is None:
        return np.zeros(len(cost), bool), -np.inf
    return found.x > 0.5, found.fun if found.success else found.mip_dual_bound
