"""Every use of Bambi's internals that differs between its versions."""

import warnings
from typing import Any


def parts_of(model: Any) -> tuple[dict[str, Any], Any]:
    """Return a model's components, by the likelihood's parameters, and its response term."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # renamed in 0.21
        return model.components, model.response_component.term


def inverse_link(link: Any) -> Any:
    """Return the function with which Bambi builds a link into its PyMC model."""
    from bambi.backend.pymc import PyMCModel
    from bambi.backend.utils import get_linkinv

    return get_linkinv(link, PyMCModel.INVLINKS)
