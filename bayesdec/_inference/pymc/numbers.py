"""Reading a model's target as a count or a real number."""

from functools import partial

import numpy as np
import pytensor.tensor as pt

from bayesdec._base.errors import InputError
from bayesdec._families.numbers.forms import Form
from bayesdec._inference.graph import laws, links, random
from bayesdec._inference.graph.compat import Variable
from bayesdec._inference.pymc.extraction import Cut, ScoreGraph, extract
from bayesdec._inference.pymc.head import Head
from bayesdec._inference.pymc.plan import Plan
from bayesdec._inference.pymc.target import Target
from bayesdec._program.scorer import Arrays

USE_PREDICTIVE = "Use fit.predictive, fit.candidates or fit.loo_predictive."


def use_draws(name: str) -> str:
    """Show the route for a family that is not read."""
    return (
        f"Forecasts are read from {laws.KNOWN}. For any other, simulate the outcomes, "
        "`simulated = pm.sample_posterior_predictive(idata)`, and pass them on: "
        f"`bd.Forecast.from_draws(simulated.posterior_predictive[{name!r}])`."
    )


class NumberHead(Head):
    """The scores are the parameters of the target's distribution, before any censoring."""

    kind = "numbers"

    def __init__(self, target: Target, trials: float | None) -> None:
        """If a table's column holds the one number of `trials` too, each row gets its own."""
        super().__init__(target)
        self._trials = trials

    def graph(self, cut: Cut, draws: Arrays) -> ScoreGraph:
        self._require_number()
        if cut not in self._graphs:
            self._graphs[cut] = extract(self.target, cut, partial(_parameters, self._trials))
        return self._graphs[cut]

    def labels(self, plan: Plan) -> str:
        is_censored = random.censoring(self.target.plain_rv) is not None
        return f"{plan.scorer.family}{' before censoring' if is_censored else ''}"

    def observed(self) -> np.ndarray:
        self._require_number()
        return self.target.numbers()

    def _require_number(self) -> None:
        name, distribution = self.target.name, self.target.distribution
        if self.target.has_known_law:
            return
        if distribution in (*links.BINARY, *links.MULTICLASS):
            raise InputError(
                f"{name!r} is a class, not a number, so it has no forecast. {USE_PREDICTIVE}"
            )
        raise InputError(
            f"{name!r} has the distribution {distribution!r}, which gives no forecast. "
            f"{use_draws(name)} If it holds classes, use fit.predictive."
        )


def _parameters(
    trials: float | None, target: Target, replace: dict[Variable, Variable], _: Variable
) -> tuple[Form, Variable]:
    law = laws.latent_law(
        random.unwrapped(target.model.frozen(target.rv, replace)), target.unmasked
    )
    if law is None:
        raise InputError(
            f"The distribution of {target.name!r} cannot be read. {use_draws(target.name)}"
        )
    parameters = [each.astype("float64") for each in law.parameters]
    if trials is not None and law.trials_at is not None:
        by_row = pt.constant(np.full(target.n_train, trials))
        parameters[law.trials_at] = pt.switch(
            pt.eq(by_row, trials), parameters[law.trials_at], by_row
        )
    return law.form, pt.stack(pt.broadcast_arrays(*parameters), axis=-1)
