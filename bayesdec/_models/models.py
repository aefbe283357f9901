"""Choosing the engine for a user's model. The modelling libraries load only then."""

import sys

from bayesdec._core.errors import InputError
from bayesdec._core.labels import Labels
from bayesdec._models.engine import Engine, Model
from bayesdec._models.theta import SamplerResult
from bayesdec._scoring.rows.raw.training import TableOptions


def make_engine(
    model: Model,
    outcomes: Labels | None,
    target: str | None,
    table: TableOptions,
    idata: SamplerResult | None = None,
) -> Engine:
    """Wrap a model of any supported library."""
    if "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model):
        from bayesdec._models.bambi.engine import BambiEngine

        return BambiEngine(model, outcomes, target, table.checked())
    return pymc_engine(model, outcomes, target, table, "PyMC or Bambi", idata)


def pymc_engine(
    model: Model,
    outcomes: Labels | None,
    target: str | None,
    table: TableOptions,
    accepted: str = "PyMC",
    idata: SamplerResult | None = None,
) -> Engine:
    """Wrap a PyMC model."""
    import pymc as pm

    from bayesdec._models.pymc.engine import PyMCEngine

    if not isinstance(model, pm.Model):
        raise InputError(f"`model` must be a {accepted} model, got {type(model)}.")
    return PyMCEngine(model, outcomes, target, table.checked(), idata=idata)


def model_in_context() -> Model:
    """Return the model of the enclosing ``with`` block, as ``pm.sample`` does."""
    import pymc as pm

    if (model := pm.Model.get_context(error_if_none=False)) is None:
        raise InputError("There is no `model`. Pass one, or call this inside `with pm.Model():`.")
    return model
