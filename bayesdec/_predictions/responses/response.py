"""Response: what may happen to some rows under each action."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import Seed, read_seed
from bayesdec._core.errors import AbsentError, InputError, listing
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.labels import public_index
from bayesdec._core.result import Display, Result, state_of, wrap
from bayesdec._core.weights import Kind
from bayesdec._predictions.classes.predictive import Predictive, as_predictive, read_predictive
from bayesdec._predictions.numbers.forecast import Forecast, as_forecast
from bayesdec._predictions.numbers.sums import read_by
from bayesdec._predictions.responses.state import ResponseState
from bayesdec._predictions.state import PredictionState


class Response(Result[ResponseState]):
    """A prediction for each action, where the action changes the outcome.

    It comes from ``fit.predictive(rows, do=...)`` or ``fit.forecast(rows, do=...)``, and goes to
    `decide`, `allocate` and `compare` as those do. Nothing is computed until a loss names actions.

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     price = pm.Data("price", [2.0, 4.0, 6.0])
    ...     sold = pm.Normal("sold", pm.Normal("a") - 10 * price, 5, observed=[81, 58, 41])
    >>> response = bd.Fit(model).forecast({}, using={"a": 100}, do="price")
    >>> loss = bd.LossFunction(lambda sold, price: -price * sold, bounds=(2, 6))
    >>> bd.decide(response, loss).choice.values.round(4)
    array([5.])
    """

    _built_by = "fit.predictive(data, do=...) or fit.forecast(data, do=...)"
    _not_predictive = "This call needs one prediction for each row: take response.at(action)."

    @property
    def kind(self) -> Kind:
        """``"sampled"`` (has Monte Carlo error), ``"exact"`` or ``"point"`` (a plug-in)."""
        return self._state.weights.kind

    @property
    def obs(self) -> pd.Index:
        """The row labels."""
        return public_index(self._state.obs)

    def at(self, action: Hashable | ArrayLike) -> Any:
        """Give the ordinary prediction under one action.

        Parameters
        ----------
        action : label, number, or array_like of shape (obs,)
            A value of the input, or the name of an action; or one for each row, such as
            ``decision.choice``.

        Returns
        -------
        Predictive or Forecast

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("b", 2, 1) * pm.Data("ads", [1, 3]), observed=[2, 7])
        >>> bd.Fit(model).forecast(using={"b": 2}, do="ads").at(2).mean().values
        array([4., 4.])
        """
        state = self._state
        actions = state.domain.read_rows(action, state.obs, "`action`")
        state.domain.check_range(actions)
        return as_public(state.under(actions))

    def sum(self, by: ArrayLike | None = None, random_seed: Seed = None) -> "Response":
        """Give the response of the rows' total, for one action that holds for all of them.

        Use it where an action carries over to later rows, as advertising does.

        Parameters
        ----------
        by, random_seed
            As in `Forecast.sum`.

        Returns
        -------
        Response

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("b", 2, 1) * pm.Data("ads", [1, 3]), observed=[2, 7])
        >>> bd.Fit(model).forecast(using={"b": 2}, do="ads").sum().at(3).mean().values
        array([12.])
        """
        state = self._state
        if state.classes is not None:
            raise AbsentError(
                "Classes have no sum. A decision's total_loss() adds up their losses, and the "
                "last line of bd.compare gives the best single action for all rows."
            )
        return wrap(Response, state.summed(*read_by(by, state.obs), read_seed(random_seed)))

    def to_netcdf(self, path: FilePath, *, draws: bool = True) -> None:
        """Save the prediction under each level or named action. `load` opens the file.

        A response to a numeric input cannot be saved, since it has infinitely many actions. Save
        the fit instead.

        Parameters
        ----------
        path : str or path
            The file to write. A failure leaves any old one whole.
        draws : bool, default True
            As in `Predictive.to_netcdf`. The draws of numbers are always saved.

        Examples
        --------
        >>> import bayesdec as bd, pymc as pm, tempfile
        >>> with pm.Model() as model:
        ...     y = pm.Poisson("y", pm.Gamma("b", 2, 1) * pm.Data("ads", [1, 3]), observed=[2, 7])
        >>> response = bd.Fit(model).forecast(using={"b": 2}, do={"keep": {}, "more": {"ads": 3}})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     response.to_netcdf(f"{folder}/response.nc")
        ...     bd.load(f"{folder}/response.nc").at("keep").mean().values
        array([2., 6.])
        """
        record = Record("Response")
        self._state.store(record, draws=draws or self._state.classes is None)
        record.write(path)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            is_known = name[0] != "_" and (hasattr(Forecast, name) or hasattr(Predictive, name))
            raise AbsentError(f"A Response has no {name!r}. {self._not_predictive * is_known}")

    def _display(self) -> Display:
        state, domain = self._state, self._state.domain
        outcomes = state.labels if state.classes is None else f"outcomes {listing(state.labels)}"
        actions = "the actions" if domain.column is None else repr(domain.column)
        if domain.levels is not None and domain.levels.salt is None:
            actions += f" {listing(domain.levels.labels)}"
        parts = ", ".join([*state.describe(), str(outcomes)])
        title = f"Response ({self.kind}) to {actions}: {parts}"
        return title, None, list(state.source.facts.remarks)


AnyPredictive = Predictive | Forecast | Response


def as_public(state: Any) -> Any:
    """Give the state of any of these its public face."""
    if state.follows_action:
        return wrap(Response, state)
    return as_forecast(state) if state.classes is None else as_predictive(state)


def read_prediction(value: object, name: str = "predictive") -> PredictionState:
    """Refuse anything but a Predictive, a Forecast or a Response, and return its state."""
    if isinstance(value, Response):
        return state_of(value)
    if isinstance(value, dict | list | tuple):
        raise InputError(
            f"`{name}` must be one Predictive, Forecast or Response for all rows, got a "
            f"{type(value).__name__}. Use fit.predictive(data) or fit.forecast(data), or wrap "
            "numbers with Predictive.from_point or Forecast.from_draws."
        )
    return state_of(value) if isinstance(value, Forecast) else read_predictive(value, name)
