"""Taking PyMC's random variables apart."""

from bayesdec._models.graph.compat import Variable, op_name

WALK, AUTOREGRESSION, MULTIVARIATE = "RandomWalkRV", "AutoRegressiveRV", "multivariate_normal"
GARCH = "GARCH11RV"
PROCESSES = (WALK, AUTOREGRESSION, GARCH, MULTIVARIATE)
_AROUND_RANDOM = ("MinibatchRandomVariable", "XTensorFromTensor", "ViewOp")


def distribution_name(rv: Variable) -> str:
    """Name a random variable's distribution."""
    op = rv.owner.op
    is_custom = "Custom" in type(op).__name__
    return type(op).__name__ if is_custom else str(getattr(op, "name", None) or type(op).__name__)


def distribution_parameters(rv: Variable) -> list[Variable]:
    """Return a random variable's parameters."""
    return list(rv.owner.op.dist_params(rv.owner))


def unwrapped(rv: Variable) -> Variable:
    """Strip what ``total_size=`` and ``pymc.dims`` wrap around a random variable."""
    while op_name(rv) in _AROUND_RANDOM:
        rv = rv.owner.inputs[0]
    return rv


def censoring(rv: Variable) -> list[Variable] | None:
    """Return the latent variable and the two bounds, if it is censored."""
    return list(rv.owner.inputs) if type(rv.owner.op).__name__ == "CensoredRV" else None


def uncensored(rv: Variable) -> Variable:
    """Return the variable before any censoring."""
    while (censored := censoring(rv)) is not None:
        rv = censored[0]
    return rv


def truncation(rv: Variable) -> list[Variable] | None:
    """Return the untruncated variable and the two bounds, if it is a pm.Truncated."""
    if type(rv.owner.op).__name__ != "TruncatedRV":
        return None
    *own, low, high = rv.owner.inputs
    return [rv.owner.op.base_rv_op.make_node(*own).default_output(), low, high]


def mixture(rv: Variable) -> tuple[Variable, list[Variable]] | None:
    """Return the weights and the components, if it is a mixture or has a hurdle."""
    if type(rv.owner.op).__name__ not in ("MixtureRV", "MarginalMixtureRV", "_HurdleRV"):
        return None
    _, weights, *components = rv.owner.inputs
    return weights, components
