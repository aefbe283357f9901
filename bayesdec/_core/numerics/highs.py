"""Linear and integer programmes, by HiGHS."""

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


def integer_programme(
    cost: np.ndarray, uses: Any, limits: np.ndarray, nodes: int
) -> tuple[np.ndarray, float]:
    """Pick the cheapest items with ``uses @ picked <= limits``, and bound their cost from below.

    Nothing is picked if the search finds no solution within `nodes`.
    """
    import highspy  # SciPy's copy, of HiGHS 1.12, prints debugging lines to stdout

    solver, uses, size = highspy.Highs(), scipy.sparse.csc_array(uses), len(cost)
    for option, value in {"output_flag": False, "mip_rel_gap": 0.0, "mip_max_nodes": nodes}.items():
        solver.setOptionValue(option, value)
    solver.addRows(len(limits), np.full(len(limits), -np.inf), limits, 0, [], [], [])
    bounds = np.zeros(size), np.ones(size)
    solver.addCols(size, cost, *bounds, uses.nnz, uses.indptr[:-1], uses.indices, uses.data)
    solver.changeColsIntegrality(size, np.arange(size), np.ones(size, np.uint8))
    solver.run()
    solution, info = solver.getSolution(), solver.getInfo()
    if not solution.value_valid:
        return np.zeros(size, bool), -np.inf
    is_optimal = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    bound = info.objective_function_value if is_optimal else info.mip_dual_bound
    return np.array(solution.col_value) > 0.5, bound
