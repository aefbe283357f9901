"""The calls that a Fit and a SavedFit have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import Seed, read_seed
from bayesdec._core.errors import (
    InputError,
    NoEstimateError,
    holding_warnings,
    require_option,
    warn,
)
from bayesdec._core.labels import as_labels
from bayesdec._core.result import Result, state_of
from bayesdec._core.tables import Table
from bayesdec._predictions.classes.predictive import Predictive
from bayesdec._predictions.numbers.forecast import Forecast
from bayesdec._predictions.responses.domain import Do
from bayesdec._predictions.responses.response import Response, as_public
from bayesdec._scoring.actions.do import respond
from bayesdec._scoring.route import OutcomeKind, Route
from bayesdec._scoring.rows.group_labels import NewGroups

Data: TypeAlias = Table | None
Using: TypeAlias = str | xr.Dataset
Names: TypeAlias = Sequence[str] | None
Unseen: TypeAlias = str | Mapping[Any, str]  # what `new_groups` takes
Made = TypeVar("Made", bound=Result)


class BaseFitState(ABC):
    """The state behind a Fit or a SavedFit."""

    @property
    @abstractmethod
    def is_numeric(self) -> bool:
        """Whether it gives forecasts, and no classes were named."""

    @abstractmethod
    def route(self, kind: OutcomeKind, using: object, *, of_training: bool) -> Route:
        """Find the route for the training rows, or for others."""

    def predict(
        self,
        data: object,
        using: object,
        new_groups: object = "error",
        kind: OutcomeKind = "classes",
        do: Do | None = None,
        *,
        ahead: bool = False,
        seed: Seed = None,
    ) -> Any:
        """Return the state of a prediction or a response. The arguments are the user's own."""
        groups = NewGroups.read(new_groups)
        if not isinstance(ahead, bool | np.bool_) or (ahead and data is None):
            raise InputError(
                "`ahead` is True or False, and says that `data` follows the training rows. Pass a "
                "row for each step, as in fit.forecast(pd.DataFrame(index=range(12)), ahead=True)."
            )
        route = self.route(kind, using, of_training=data is None)
        route = route.continuing(data, ahead=ahead, seed=read_seed(seed))
        return route.predict(data, groups) if do is None else respond(route, data, do, groups)

    @abstractmethod
    def read_names(self, using: object) -> list[str]:
        """Read the names of some candidates, where None stands for the usual ones."""

    @abstractmethod
    def describe_inputs(self) -> list[tuple]:
        """List (array, entry, column, reading) for each way in which new rows are read."""


State = TypeVar("State", bound=BaseFitState)


class BaseFit(Result[State]):
    """Base of the objects that predict for a user's rows."""

    @property
    def inputs(self) -> pd.DataFrame:
        """Each ``array``'s ``entry``, with the ``column`` and the ``reading`` that make it."""
        lines = self._state.describe_inputs()
        return pd.DataFrame(lines, columns=["array", "entry", "column", "reading"])

    @overload
    def predictive(
        self,
        data: Data = ...,
        using: Using = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: None = ...,
    ) -> Predictive: ...
    @overload
    def predictive(
        self,
        data: Data = ...,
        using: Using = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: Do,
    ) -> Response: ...
    def predictive(
        self,
        data: Data = None,
        using: Using = "bayes",
        *,
        new_groups: Unseen = "error",
        do: Do | None = None,
        ahead: bool = False,
        random_seed: Seed = None,
    ) -> Predictive | Response:
        """Give the class probabilities of some rows, computed from the model's graph.

        Of a Binomial or a Multinomial, they are those of one trial.

        Parameters
        ----------
        data : mapping or DataFrame, optional
            The rows to predict. If the fit was given `inputs`, pass a table like that one.
            Otherwise map the names of the ``pm.Data`` to new values. A DataFrame also works if its
            columns are those names, or are the columns of a matrix input. A matrix's columns are
            matched by name if the model has coords for them, and otherwise by position. A pandas
            index labels the rows.

            To ask what would happen to the training rows if some inputs changed, pass only those
            inputs. The default is the training rows, or one row for a model without inputs. A
            `SavedFit` has no training rows, so it needs `data`.
        using : str or Dataset, default "bayes"
            Which parameter values to predict with. ``"bayes"`` averages over the posterior.
            ``"map"``, ``"mle"``, ``"marginal_map"``, ``"marginal_mle"`` and ``"mean"`` (the
            posterior mean) each plug in one estimate. A Dataset gives values of your own, such as a
            `grid`. A `SavedFit` takes the names that it was saved with.
        new_groups : {"error", "marginalize"} or mapping, default "error"
            Whether to refuse a group that the model has not seen, or to integrate over its
            effect within each draw. A mapping says so for each column or input that it names.
        do : str or mapping, optional
            For actions that change the outcome. Name the input that the action sets, as in
            ``do="price"``; the rows need not hold it. Or map each action's name to the values that
            it gives some inputs, one for all rows or one for each: ``{"keep": {}, "cut": {"price":
            0.9 * rows["price"], "ad": 1}}``.
        ahead : bool, default False
            Whether the rows follow the training rows, in order, one step each. A model with a
            random walk, an autoregression or a lagged input needs this; others ignore it.
        random_seed : int or Generator, optional
            Seeds what has no closed form, and must be simulated. The default is a fixed seed.

        Returns
        -------
        Predictive, or with `do` a Response

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm, xarray as xr
        >>> with pm.Model() as model:
        ...     x = pm.Data("x", [-3.0, -1.0, 1.0, 3.0])
        ...     y = pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=[0, 1, 0, 1])
        >>> bd.Fit(model).predictive({"x": [0, 1]}, using=xr.Dataset({"b": 2})).mean().values
        array([[0.5       , 0.5       ],
               [0.11920292, 0.88079708]])
        """
        return as_public(
            self._state.predict(
                data, using, new_groups, "classes", do, ahead=ahead, seed=random_seed
            )
        )

    @overload
    def candidates(
        self,
        data: Data = ...,
        using: Names = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: None = ...,
    ) -> dict[str, Predictive]: ...
    @overload
    def candidates(
        self,
        data: Data = ...,
        using: Names = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: Do,
    ) -> dict[str, Response]: ...
    def candidates(
        self,
        data: Data = None,
        using: Names = None,
        *,
        new_groups: Unseen = "error",
        do: Do | None = None,
        ahead: bool = False,
        random_seed: Seed = None,
    ) -> dict[str, Any]:
        """Give the Bayes, MAP and MLE predictives of the same rows, for `compare`.

        An estimate that does not exist is left out, with one warning.

        Parameters
        ----------
        data, new_groups, do, ahead, random_seed
            As in `predictive`.
        using : sequence of str, optional
            Names that `predictive` takes; by default ``"bayes"`` (if there are draws), ``"map"``
            and ``"mle"``, or all that a `SavedFit` holds. Where the joint MAP of a hierarchy is
            absent or far off, the default also has ``"marginal_map"``.

        Returns
        -------
        dict
            By those names.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
        >>> list(bd.Fit(model).candidates())
        ['map', 'mle']
        """
        names = self._state.read_names(using)
        return existing(
            names,
            partial(
                self.predictive,
                data,
                new_groups=new_groups,
                do=do,
                ahead=ahead,
                random_seed=random_seed,
            ),
        )

    @overload
    def forecast(
        self,
        data: Data = ...,
        using: Using = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: None = ...,
    ) -> Forecast: ...
    @overload
    def forecast(
        self,
        data: Data = ...,
        using: Using = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: Do,
    ) -> Response: ...
    def forecast(
        self,
        data: Data = None,
        using: Using = "bayes",
        *,
        new_groups: Unseen = "error",
        do: Do | None = None,
        ahead: bool = False,
        random_seed: Seed = None,
    ) -> Forecast | Response:
        """Give the distribution of a count or a real outcome, computed from the model's graph.

        Of a censored outcome, it is that of the value before censoring.

        Parameters
        ----------
        data, using, new_groups, do, ahead, random_seed
            As in `predictive`.

        Returns
        -------
        Forecast, or with `do` a Response

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     days = pm.Data("days", [1.0, 1.0, 1.0])
        ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 0.2) * days, observed=[7, 12, 9])
        >>> bd.Fit(model).forecast({"days": [4]}, using="map").quantile(0.9).values
        array([44.])
        """
        return as_public(
            self._state.predict(
                data, using, new_groups, "numbers", do, ahead=ahead, seed=random_seed
            )
        )

    @overload
    def forecasts(
        self,
        data: Data = ...,
        using: Names = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: None = ...,
    ) -> dict[str, Forecast]: ...
    @overload
    def forecasts(
        self,
        data: Data = ...,
        using: Names = ...,
        *,
        new_groups: Unseen = ...,
        ahead: bool = ...,
        random_seed: Seed = ...,
        do: Do,
    ) -> dict[str, Response]: ...
    def forecasts(
        self,
        data: Data = None,
        using: Names = None,
        *,
        new_groups: Unseen = "error",
        do: Do | None = None,
        ahead: bool = False,
        random_seed: Seed = None,
    ) -> dict[str, Any]:
        """Give the Bayes, MAP and MLE forecasts of the same rows, for `compare`.

        Parameters
        ----------
        data, using, new_groups, do, ahead, random_seed
            As in `candidates`.

        Returns
        -------
        dict
            By name. An estimate that does not exist is left out, with one warning.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 0.2), observed=[7, 12, 9])
        >>> {name: round(f.mean().item(), 2) for name, f in bd.Fit(model).forecasts().items()}
        {'map': 9.06, 'mle': 9.33}
        """
        names = self._state.read_names(using)
        return existing(
            names,
            partial(
                self.forecast,
                data,
                new_groups=new_groups,
                do=do,
                ahead=ahead,
                random_seed=random_seed,
            ),
        )


def read_names(using: object, known: list[str]) -> list[str]:
    """Read one or more of the `known` names."""
    names = list(as_labels([using] if isinstance(using, str) else using, "`using`"))
    for name in names or [using]:
        require_option(name, known, "using")
    return names


def existing(names: Iterable[str], make: Callable[[str], Made]) -> dict[str, Made]:
    """Make each named predictive; leave out those with no estimate, with one warning."""
    found, causes = {}, {}
    with holding_warnings() as held:
        for name in names:
            try:
                found[name] = make(name)
            except NoEstimateError as error:
                causes[name] = str(error)
    for message in dict.fromkeys(held):  # what is said of the rows is said once
        warn(message)
    if not found:
        raise NoEstimateError(" ".join(causes.values()))
    if causes:
        warn(gap := f"Left out {' and '.join(map(repr, causes))}. {' '.join(causes.values())}")
        for each in found.values():
            state_of(each).warnings += (gap,)
    return found


def fit_options(model: object, new_groups: object, do: object) -> dict[str, Any]:
    """Return the keywords that pass `new_groups` and `do` to a fit. An estimator takes none."""
    options = {} if new_groups == "error" else {"new_groups": new_groups}
    if options and hasattr(model, "fit"):
        raise InputError("An estimator has no group effects. Leave out `new_groups`.")
    if do is not None and hasattr(model, "fit"):
        raise InputError("`do` needs a PyMC or Bambi model, and not an estimator. Use bd.sample.")
    return options if do is None else options | {"do": do}
