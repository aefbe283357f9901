"""LossFunction: what an action costs, as a function of the outcome."""

from collections.abc import Callable, Mapping

from numpy.typing import ArrayLike

from bayesdec._core.errors import listing
from bayesdec._core.labels import Labels
from bayesdec._core.result import Display, Result, wrap
from bayesdec._decisions.loss.functions.definition import (
    LossFunctionState,
    read_definition,
    read_named,
)


class LossFunction(Result[LossFunctionState]):
    """A loss for a count or a real outcome, or one for classes that needs code.

    Give either `actions` or `bounds`. `squared`, `absolute` and `linear` need neither, and are
    exact and faster.

    Parameters
    ----------
    f : callable
        ``f(outcome, action, **values)`` returns the loss; inf forbids an action. It gets arrays
        that broadcast together, and must treat each entry alone. If you give `actions`, `f` is
        called with one action at a time. Likewise, for a `Predictive` it gets one class label at a
        time.
    actions : sequence, optional
        The labels of the actions, in any type. Ties go to the last.
    bounds : (float, float), optional
        The range of an action that may be any real number.
    per_row : mapping of str to array_like, optional
        Keyword arguments of `f` that have one value for each row. A Series is matched by its index.
    per_draw : mapping of str to array_like, optional
        Keyword arguments of `f` that are uncertain, given as draws that all rows share. They are
        paired with the posterior's draws, taking one chain after another. A point estimate such as
        a MAP has no posterior draws, so its uncertainty then comes from these values alone.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np
    >>> from scipy import stats
    >>> def cost(flood, action, value):
    ...     return 3 if action == "protect" else value * np.clip(flood - 2, 0, 1)
    >>> loss = bd.LossFunction(cost, ["wait", "protect"], per_row={"value": [10, 100]})
    >>> height = bd.Forecast.from_distribution(stats.norm([[1.0, 1.0]], 1))
    >>> bd.decide(height, loss).choice.values.tolist()
    ['wait', 'protect']
    """

    def __init__(
        self,
        f: Callable[..., ArrayLike],
        actions: Labels | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        per_row: Mapping[str, ArrayLike] | None = None,
        per_draw: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._state = read_definition(f, actions, bounds, per_row, per_draw)

    @staticmethod
    def squared(actions: Labels | None = None) -> "LossFunction":
        """Charge the square of the miss, which makes the mean the best action.

        Parameters
        ----------
        actions : sequence of float, optional
            The only actions that are allowed; by default any number is.

        Returns
        -------
        LossFunction

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.decide(bd.Forecast.from_draws([1, 2, 6]), bd.LossFunction.squared()).choice.item()
        3.0
        """
        return wrap(LossFunction, read_named("squared", actions))

    @staticmethod
    def absolute(actions: Labels | None = None) -> "LossFunction":
        """Charge the size of the miss, which makes the median the best action.

        Parameters
        ----------
        actions : sequence of float, optional
            As in `squared`.

        Returns
        -------
        LossFunction

        Examples
        --------
        >>> import bayesdec as bd
        >>> bd.decide(bd.Forecast.from_draws([1, 2, 6]), bd.LossFunction.absolute()).choice.item()
        2.0
        """
        return wrap(LossFunction, read_named("absolute", actions, under=1, over=1))

    @staticmethod
    def linear(under: ArrayLike, over: ArrayLike, actions: Labels | None = None) -> "LossFunction":
        """Charge for each unit short or over, as when stocking for an uncertain demand.

        The best action is the quantile at ``under / (under + over)``. For a count it is a whole
        number, and of two that tie, the larger.

        Parameters
        ----------
        under, over : float, or array_like with one per row
            The cost of each unit by which the action is below the outcome, or above it.
        actions : sequence of float, optional
            As in `squared`.

        Returns
        -------
        LossFunction

        Examples
        --------
        >>> import bayesdec as bd
        >>> from scipy import stats
        >>> demand = bd.Forecast.from_distribution(stats.poisson([[30], [45]]))
        >>> bd.decide(demand, bd.LossFunction.linear(under=9, over=1)).choice.item()
        51.0
        """
        return wrap(LossFunction, read_named("linear", actions, under=under, over=over))

    def _display(self) -> Display:
        state, parts = self._state, [self._state.name]
        if state.actions is not None:
            parts.append(f"actions {listing(state.actions)}")
        else:
            parts.append("any action" + (f" within {state.bounds}" if state.bounds else ""))
        parts += [f"{name} {value:g}" for name, value in state.constants.items()]
        for kind, names in (("row", state.per_row), ("draw", state.per_draw)):
            if names:
                parts.append(f"{listing(names)} per {kind}")
        return f"LossFunction: {', '.join(parts)}", None, []
