"""How a model's target is read: as classes, or as a count or a real number."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesdec._core.blocks import row_blocks
from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._core.labels import Labels, as_labels, label_index
from bayesdec._distributions.categorical import Log
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._distributions.numbers.simulations import Simulations
from bayesdec._models.graph import compat, laws, links, random
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.simulator import GraphSimulator
from bayesdec._models.pymc.plan import Plan, make_plan
from bayesdec._models.pymc.target import Cut, ScoreGraph, Target, extract
from bayesdec._scoring.program.scorer import Arrays
from bayesdec._scoring.route import OutcomeKind

USE_PREDICTIVE = "Use fit.predictive, fit.candidates or fit.loo_predictive."
USE_CLASSES = "Model the classes with pm.Bernoulli, pm.Categorical or an ordered distribution."
USE_FORECAST = "For a count or a real number, use fit.forecast, fit.forecasts or fit.loo_forecast."
_MOST_CLASSES = 1000  # of a distribution that is read by its log-density
_SPARE_CLASSES = 4  # how far past the largest label it is searched for classes
_COUNTING_DRAWS = 16  # under which that is done


class Head(ABC):
    """All that an engine does differently for the two."""

    kind: ClassVar[OutcomeKind]

    def __init__(self, target: Target) -> None:
        self.target = target
        self._graphs: dict[Any, ScoreGraph] = {}

    @abstractmethod
    def graph(self, cut: Cut, draws: Arrays) -> ScoreGraph:
        """Return the graph of the scores, or say why there is none."""

    @abstractmethod
    def labels(self, plan: Plan) -> Any:
        """Name the classes, or the family."""

    @abstractmethod
    def observed(self) -> np.ndarray:
        """Return the training rows' outcomes, as the family's `log_density` takes them."""


def use_draws(name: str) -> str:
    """Show the route for a family that is not read."""
    return (
        "Simulate the outcomes, `simulated = pm.sample_posterior_predictive(idata)`, and pass them "
        f"on: `bd.Forecast.from_draws(simulated.posterior_predictive[{name!r}])`."
    )


def _what_it_is(target: Target) -> str:
    """Say why a target is no number."""
    rv = random.uncensored(target.plain_rv)
    if random.mixture(rv) or random.truncation(rv):
        return "mixes or truncates a distribution that has no closed form"
    return f"is a {target.distribution}, in which each outcome is a vector"


class NumberHead(Head):
    """The scores are the parameters of the target's distribution, before any censoring."""

    kind = "numbers"

    def __init__(self, target: Target, trials: float | None) -> None:
        """If a table's column holds the one number of `trials` too, each row gets its own."""
        super().__init__(target)
        self._trials = trials

    def graph(self, cut: Cut, draws: Arrays) -> ScoreGraph:
        self._require_number()
        if self.target.is_process:
            raise InputError(
                f"The training rows of {self.target.name!r} ({self.target.distribution}) depend on "
                "each other, so none has a distribution of its own. Pass new rows; for a series, "
                "those that follow, with ahead=True."
            )
        if cut not in self._graphs:
            self._graphs[cut] = extract(self.target, cut, partial(_parameters, self._trials))
        return self._graphs[cut]

    def labels(self, plan: Plan) -> str:
        target = self.target
        is_censored = random.censoring(target.plain_rv) is not None
        return (
            f"{target.law.words if target.law else 'simulated'}{' before censoring' * is_censored}"
        )

    def observed(self) -> np.ndarray:
        self._require_number()
        return self.target.numbers()

    def _require_number(self) -> None:
        name, distribution = self.target.name, self.target.distribution
        if self.target.is_number:
            return
        if distribution in (*links.BINARY, *links.MULTICLASS):
            raise InputError(
                f"{name!r} is a class, not a number, so it has no forecast. {USE_PREDICTIVE}"
            )
        raise InputError(
            f"{name!r} {_what_it_is(self.target)}, so it gives no forecast. {use_draws(name)} If "
            "it holds classes, use fit.predictive."
        )


def _parameters(
    trials: float | None, target: Target, replace: dict[Variable, Variable], _: Variable
) -> tuple[Form, Variable]:
    rv = random.unwrapped(target.model.frozen(target.rv, replace))
    law = target.law_of(rv) or _simulated(target, random.uncensored(rv))
    parameters = list(law.parameters)
    if trials is not None and law.trials_at is not None:
        by_row = pt.constant(np.full(target.n_train, trials))
        parameters[law.trials_at] = pt.switch(
            pt.eq(by_row, trials), parameters[law.trials_at], by_row
        )
    return law.form, pt.stack(pt.broadcast_arrays(*parameters), axis=-1)


def _simulated(target: Target, rv: Variable) -> laws.Law:
    """Rebuild it for vectors of parameters or, if its code fails on those, keep its scalars."""
    shape, model = target.shape, target.model
    try:
        typical = map(
            model.typical_value, random.distribution_parameters(random.uncensored(target.plain_rv))
        )
        values = [
            np.broadcast_to(each, shape if target.mask is None else target.values.shape)
            for each in typical
        ]
        tried = np.array([each.flat[0] for each in values] or [0], float)
        try:
            (simulator := GraphSimulator(rv, target.name)).require_independent(tried)
        except Exception:
            simulator = GraphSimulator(rv, target.name, keeps_scalars=True)
            simulator.require_independent(tried)
    except InputError:
        raise
    except Exception as error:  # a user's `dist` may raise anything
        raise InputError(
            f"{target.name!r} ({target.distribution}) has no closed form, and cannot be simulated "
            f"row by row: {first_line(error)}. Each parameter must have one value, or one for each "
            f"row. {use_draws(target.name)}"
        ) from error
    own = [target.unmasked(each).astype("float64") for each in random.distribution_parameters(rv)]
    return laws.Law(Form(Simulations.name, (), simulator), own or [pt.zeros(())], "simulated")


class ClassHead(Head):
    """The scores lie under the link of a probability, or are the log-density of each class."""

    kind = "classes"

    def __init__(self, target: Target, outcomes: Labels | None) -> None:
        super().__init__(target)
        size = 2 if target.distribution in links.BINARY else None
        self.outcomes = None if outcomes is None else as_labels(outcomes, "`outcomes`", size)

    def graph(self, cut: Cut, draws: Arrays) -> ScoreGraph:
        if self.target.is_process:
            raise InputError(f"{self.target.name!r} is a real number, not a class. {USE_FORECAST}")
        if self.target.plain_rv.owner.op.ndim_supp and _uses_density(self.target):
            what = _what_it_is(self.target)
            raise InputError(f"{self.target.name!r} {what}. {use_draws(self.target.name)}")
        return self._graph(
            cut, self._count_classes(cut, draws) if _uses_density(self.target) else 0
        )

    def observed(self) -> np.ndarray:
        return self.target.classes()

    def _graph(self, cut: Cut, n_classes: int) -> ScoreGraph:
        if (cut, n_classes) not in self._graphs:
            self._graphs[cut, n_classes] = extract(self.target, cut, partial(_scores, n_classes))
        return self._graphs[cut, n_classes]

    def labels(self, plan: Plan) -> pd.Index:
        n_outcome = plan.scorer.family.n_outcomes(plan.scorer.layout.n_scores)
        labels = self.target.values
        strays = labels[~np.isin(labels, np.arange(n_outcome))]
        if strays.size and self.target.distribution not in ("binomial", "multinomial"):
            raise InputError(
                f"{self.target.name!r} has the classes 0 to {n_outcome - 1}, but its observed "
                f"values include {listing(np.unique(strays))}. Number the classes from 0."
            )
        outcomes = label_index(range(n_outcome)) if self.outcomes is None else self.outcomes
        return as_labels(outcomes, "`outcomes`", n_outcome)

    def _count_classes(self, cut: Cut, draws: Arrays) -> int:
        """Find how many of the values 0, 1, … it takes to hold all of a density's mass."""
        if np.isin(self.target.values, np.arange(_MOST_CLASSES)).all():
            named = 0 if self.outcomes is None else len(self.outcomes)
            least = max(2, named, int(self.target.values.max()) + 1)
            for tried in (least, least + _SPARE_CLASSES):
                complete = self._complete_at(cut, draws, tried)[least - 1 :]
                if complete.any():
                    return least + int(complete.argmax())
        raise InputError(
            f"{self.target.name!r} is not a distribution over a few classes 0, 1, …: their "
            f"probabilities do not sum to 1. {USE_CLASSES} If it has classes that the "
            f"data never show, name all of them in `outcomes`. {_other_route(self.target)}"
        )

    def _complete_at(self, cut: Cut, draws: Arrays, n_classes: int) -> np.ndarray:
        """Mark the classes up to which the probabilities of every training row sum to 1."""
        n_train = self.target.n_train
        few = {
            name: values[:: -(-len(values) // _COUNTING_DRAWS)] for name, values in draws.items()
        }
        n_sample = max(map(len, few.values()), default=1)
        plan = make_plan(self.target, self._graph(cut, n_classes), few, n_sample)
        source = plan.scorer.training_source(plan.trained, n_train)
        complete = np.ones(n_classes, bool)
        for rows in row_blocks(n_train, n_sample * n_classes):
            mass = np.exp(source.scores(rows)).cumsum(axis=1)
            complete &= (np.abs(mass - 1) < 1e-7).all(axis=(0, 2))
        return complete


def _other_route(target: Target) -> str:
    return USE_FORECAST if target.is_number else use_draws(target.name)


def _scores(
    n_classes: int, target: Target, replace: dict[Variable, Variable], n_rows: Variable
) -> tuple[links.Link, Variable]:
    if _uses_density(target):
        return Log, _log_densities(target, replace, n_rows, n_classes)
    return _from_parameter(target, random.unwrapped(target.model.frozen(target.rv, replace)))


def _uses_density(target: Target) -> bool:
    """Tell whether the class probabilities are no parameter of the target's distribution."""
    return target.distribution not in (*links.BINARY, *links.MULTICLASS)


def _from_parameter(target: Target, rv: Variable) -> tuple[links.Link, Variable]:
    p = target.unmasked(random.distribution_parameters(rv)[-1])
    return (links.peel_binary if target.distribution in links.BINARY else links.peel_multiclass)(p)


def _log_densities(
    target: Target, replace: dict[Variable, Variable], n_rows: Variable, n_classes: int
) -> Variable:
    model, rv = target.model, target.rv
    if "Marginal" in random.distribution_name(rv):
        raise InputError(
            f"{rv.name!r} has had a discrete variable marginalised out of it, as by "
            "pymc_extras.marginalize, which hides its class probabilities. Write the sum over that "
            "variable's values yourself, as the `p` of the distribution or with pm.Mixture, and "
            "pass these draws with that model."
        )
    size = target.shape if target.is_matrix else (n_rows, *target.shape[1:])
    try:
        resized = model.frozen(compat.resized(rv, size), replace)
        values = [pt.full(size, c, dtype=rv.dtype) for c in range(n_classes)]
        with compat.graph_work():
            scores = pt.stack([pm.logp(resized, value) for value in values], axis=-1)
        return compat.without_checks(scores)  # so that an invalid row yields NaN, and can be named
    except Exception as error:
        raise InputError(
            f"The probability of each class cannot be read from {rv.name!r} "
            f"({first_line(error)}). {USE_CLASSES} {_other_route(target)}"
        ) from error
