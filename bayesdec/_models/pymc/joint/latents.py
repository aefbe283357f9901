"""Extending a vector given its known part, by standard normal values. Time is the first axis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayesdec._distributions.numbers.composite.transformed import Affine
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._models.graph import laws, random
from bayesdec._models.graph.builder import Builder
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.random import AUTOREGRESSION, GARCH, MULTIVARIATE, WALK
from bayesdec._models.pymc.joint import gaussian
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import EVERY, Index
from bayesdec._scoring.program.operations import Join, Transpose

_NORMAL = Form("normal")


class Extension(NamedTuple):
    """The longer vector, and the parameters of each new entry given those before it."""

    path: int
    parameters: list[int]


@dataclass(frozen=True)
class Process(ABC):
    """How a variable's entries follow each other along one axis."""

    axis: int
    graphs: list[Variable]  # of what it depends on
    is_ordered: ClassVar[bool] = False

    @property
    def form(self) -> Form | None:
        """The family of one entry, given those before it."""
        return _NORMAL

    @property
    def along(self) -> list[int | None]:
        """The axis along which each of the `graphs` may follow the entries."""
        return [0] * len(self.graphs)

    @abstractmethod
    def extended(
        self, builder: Builder, given: Sequence[int], known: int, normal: int, *, is_joint: bool
    ) -> Extension:
        """Add the steps. `given` are the values of the `graphs`."""


@dataclass(frozen=True)
class Independent(Process):
    """Entries of one law, or else Normal vectors; its graphs are laid out as the entries are."""

    law: Form | None

    def extended(
        self, builder: Builder, given: Sequence[int], known: int, normal: int, *, is_joint: bool
    ) -> Extension:
        n_new = builder.shape(normal)[0]
        own = [_rows(builder, value, slice(-n_new, None)) for value in given]
        draw = _vectors if self.law is None else partial(_quantiles, self.law)
        new = builder.lend("Noise", draw, [normal, *own], builder.shape(normal))
        return Extension(builder.add(Join(0), known, new), own)


@dataclass(frozen=True)
class Series(Process):
    """Each entry is a weighted sum of earlier ones, plus noise. The weights are the last graph."""

    noise: Independent
    is_ordered = True

    @property
    def along(self) -> list[int | None]:
        return [*self.noise.along, None]

    @property
    def form(self) -> Form | None:
        law = self.noise.law
        return law if law in (None, _NORMAL) else Form(Affine.name, (law,))  # type: ignore[arg-type]

    def extended(
        self, builder: Builder, given: Sequence[int], known: int, normal: int, *, is_joint: bool
    ) -> Extension:
        nothing = _rows(builder, known, slice(0, 0))
        noise, own = self.noise.extended(builder, given[:-1], nothing, normal, is_joint=is_joint)
        (n_known, *rest), n_new = builder.shape(known), builder.shape(normal)[0]
        path = builder.lend(
            "Series", _recursion, [known, noise, given[-1]], (n_known + n_new, *rest)
        )
        past = builder.add(Elementwise("sub"), _rows(builder, path, slice(n_known, None)), noise)
        if self.noise.law == _NORMAL:
            return Extension(path, [builder.add(Elementwise("add"), past, own[0]), own[1]])
        return Extension(path, [past, builder.constant([1.0]), *own])


class Garch(Process):
    """Normal entries around zero, whose variance follows the last entry's square."""

    is_ordered = True

    @property
    def along(self) -> list[int | None]:
        return [None] * len(self.graphs)

    def extended(
        self, builder: Builder, given: Sequence[int], known: int, normal: int, *, is_joint: bool
    ) -> Extension:
        sd = builder.lend("Volatility", _volatility, [known, normal, *given], builder.shape(normal))
        path = builder.add(Join(0), known, builder.add(Elementwise("mul"), sd, normal))
        return Extension(path, [builder.constant([0.0]), sd])


class Gaussian(Process):
    """A mean and a covariance over all entries."""

    @property
    def along(self) -> list[int | None]:
        return [0, None]

    def extended(
        self, builder: Builder, given: Sequence[int], known: int, normal: int, *, is_joint: bool
    ) -> Extension:
        (mean, covariance), (n,) = given, builder.shape(known)
        factor = gaussian.factor_of(builder, covariance, n, is_joint=is_joint)
        residuals = builder.add(Elementwise("sub"), known, _rows(builder, mean, slice(0, n)))
        white = gaussian.whitened(builder, factor, residuals)

        def path(normal: int) -> int:
            column = builder.add(Transpose((0, None)), builder.add(Join(0), white, normal))
            own = gaussian.coloured(builder, factor, column, n, is_joint=is_joint)
            return builder.add(Elementwise("add"), mean, builder.add(Transpose((0,)), own))

        new, centre = slice(n, None), path(builder.constant(np.zeros(builder.shape(normal))))
        sd = builder.add(Index((new, n)), factor)  # which means that only if it is not joint
        return Extension(path(normal), [_rows(builder, centre, new), sd])


def process_of(rv: Variable, axis: int) -> Process | None:
    """Read how a variable goes on along an axis; None if that is not known."""
    name, axis_back = random.distribution_name(rv), rv.ndim - 1 - axis
    if name == MULTIVARIATE and not axis_back:
        return Gaussian(axis, random.distribution_parameters(rv)) if rv.ndim == 1 else None
    if name == AUTOREGRESSION and not axis_back:
        weights, sd = pt.moveaxis(rv.owner.inputs[0], -1, 0), rv.owner.inputs[1]
        mean, weights = (weights[0], weights[1:]) if rv.owner.op.constant_term else (0.0, weights)
        noise = Independent(
            0, [pt.atleast_Nd(pt.as_tensor(p), n=rv.ndim) for p in (mean, sd)], _NORMAL
        )
        return Series(axis, [*noise.graphs, weights], noise)
    if name == GARCH:
        return Garch(axis, rv.owner.inputs[:4]) if rv.ndim == 1 else None
    if name == WALK and axis_back == rv.owner.op.ndim_supp - 1:
        steps = _independent(rv.owner.inputs[1], 0)
        return steps and Series(axis, [*steps.graphs, pt.ones(1)], steps)
    return _independent(rv, axis)


def _independent(rv: Variable, axis: int) -> Independent | None:
    def laid_out(parameter: Variable, ndim: int) -> Variable:
        return pt.moveaxis(pt.atleast_Nd(parameter, n=ndim), axis, 0)

    if random.distribution_name(rv) == MULTIVARIATE:
        mean, covariance = random.distribution_parameters(rv)
        return Independent(axis, [laid_out(mean, rv.ndim), laid_out(covariance, rv.ndim + 1)], None)
    law = None if random.censoring(rv) else laws.latent_law(rv)
    return law and Independent(axis, [laid_out(p, rv.ndim) for p in law.parameters], law.form)


def _rows(builder: Builder, value: int, rows: slice) -> int:
    """Take some entries, unless all share one."""
    shape = builder.shape(value)
    if shape[0] == 1 and rows.stop != 0:
        return value
    return builder.add(Index((rows, *[EVERY] * (len(shape) - 1))), value)


def _quantiles(law: Form, normal: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    if law == _NORMAL:
        return parameters[0] + parameters[1] * normal
    arrays = np.broadcast_arrays(normal, *parameters)
    z, *own = (array.reshape(-1, 1, array.shape[-1]) for array in arrays)
    return law.of(own).quantile(z).reshape(arrays[0].shape)


def _vectors(normal: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.moveaxis(covariance, -1, -3))
    root = axes * np.sqrt(variances.clip(0))[..., None, :]
    return mean + (root @ normal.swapaxes(-1, -2)[..., None])[..., 0].swapaxes(-1, -2)


def _recursion(known: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> Any:
    (n_sample,) = np.broadcast_shapes(*(each.shape[-1:] for each in (known, noise, weights)))
    path = np.empty((len(known) + len(noise), *known.shape[1:-1], n_sample))
    path[: len(known)], path[len(known) :] = known, noise
    for t in range(len(known), len(path)):
        for lag, weight in enumerate(weights, 1):
            path[t] += weight * path[t - lag]
    return path


def _volatility(known: np.ndarray, normal: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    omega, alpha, beta, start = parameters
    variances = [reduce(lambda last, y: omega + alpha * y**2 + beta * last, known, start**2)]
    for z in normal:
        variances.append(omega + (alpha * z**2 + beta) * variances[-1])
    return np.sqrt(np.broadcast_arrays(*variances)[:-1])
