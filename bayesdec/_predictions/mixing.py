"""One prediction from the draws of several models, each of which counts for its weight."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import is_unlabelled, match_labels, unlabelled
from bayesdec._core.weights import stratified
from bayesdec._distributions.categorical import Log
from bayesdec._distributions.family import Family
from bayesdec._distributions.numbers.composite.stacked import Stacked
from bayesdec._predictions.joining import Piece, interleaved, joint_facts
from bayesdec._predictions.numbers.units import named_units
from bayesdec._predictions.responses.domain import Domain
from bayesdec._predictions.responses.state import ResponseSource
from bayesdec._predictions.source import ALL, Average, Draws, Facts, Shortcuts, Source
from bayesdec._predictions.state import Metadata, PredictionState, order_like


def aligned(models: Mapping[Hashable, Any]) -> list[Any]:
    """Put all in one order of rows, or refuse models of other rows, outcomes or actions."""
    states = list(models.values())
    lead = next((each for each in states if not is_unlabelled(each.obs)), states[0])
    found = [
        _in_order(each, order_like(each, lead, f"The model {name!r}").rows, lead.obs)
        for name, each in models.items()
    ]
    traits: dict[str, set] = {"were moved to different prevalences": set(map(_prevalence, states))}
    if lead.classes is None:
        traits["forecast different columns"] = {named_units(s.family) for s in states} - {""}
    if lead.follows_action:
        traits["respond to different inputs"] = {each.domain.column for each in states}
    for problem, own in traits.items():
        if len(own) > 1:
            shown = listing(sorted(str(each).lstrip(", ") for each in own))
            raise InputError(f"The models {problem}: {shown}. Make them all in the same way.")
    return found


def mixed(parts: Sequence[Any], shares: np.ndarray, remark: str = "") -> Any:
    """Join predictions whose rows are in one order. The result has the first one's classes."""
    first, facts = parts[0], joint_facts([part.source.facts for part in parts])
    facts = replace(
        facts,
        has_exact_mean=all(part.source.facts.has_exact_mean for part in parts),
        prevalence=first.source.facts.prevalence,
        remarks=(remark, *facts.remarks) if remark else facts.remarks,
    )
    own = _metadata(parts) | {"draw_labels": None}
    own["weights"] = stratified([part.weights for part in parts], shares)
    if first.classes is None:
        families = dict.fromkeys(p.family.removesuffix(named_units(p.family)) for p in parts)
        units = max(named_units(part.family) for part in parts)
        own["labels" if first.follows_action else "family"] = " or ".join(families) + units
    if not first.follows_action:
        return replace(first, source=_Mixed(parts, shares, facts), **own)
    domain = _common_domain([part.domain for part in parts])
    own["has_amounts"] = all(part.has_amounts for part in parts)
    own["carries_over"] = any(part.carries_over for part in parts)
    return replace(
        first, source=_MixedResponses(parts, shares, domain, facts), domain=domain, **own
    )


def _prevalence(state: PredictionState) -> object:
    shares = state.source.facts.prevalence
    return shares and tuple(sorted(zip(map(str, state.classes), np.round(shares, 9), strict=True)))  # type: ignore[arg-type]


def _metadata(parts: Sequence[PredictionState]) -> dict[str, Any]:
    def known(name: str) -> list[np.ndarray]:
        return [value for part in parts if (value := getattr(part, name)) is not None]

    return Metadata(
        pareto_k=np.max(known("pareto_k"), axis=0) if known("pareto_k") else None,
        groups=next(iter(known("groups")), None),
        censoring=next(iter(known("censoring")), None),
        warnings=tuple(dict.fromkeys(each for part in parts for each in part.warnings)),
        inputs={column: own for part in parts for column, own in part.inputs.items()},
    ).metadata()


def _in_order(state: Any, rows: slice | np.ndarray, obs: pd.Index) -> Any:
    if isinstance(rows, slice):
        return state if state.obs is obs else replace(state, obs=obs)
    own = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in state.metadata().items()}
    if not state.follows_action:
        return replace(interleaved([Piece(state, rows, np.arange(len(rows)))], obs), **own)
    source, weights = _ReorderedResponses(state, rows), state.weights
    if not weights.are_shared:
        weights = source.under(np.full(len(obs), state.domain.example), slice(0, len(obs))).weights
    return replace(state, source=source, weights=weights, obs=obs, **own)


def _common_domain(domains: list[Domain]) -> Domain:
    """Return the actions that all take, within the range that all have seen."""
    listed = [own for own in domains if own.levels is not None]
    if not listed:
        low, high = np.array([own.span for own in domains]).T
        return replace(domains[0], span=(np.fmax.reduce(low), np.fmin.reduce(high)))
    lead = min(listed, key=lambda own: own.levels.salt is not None)  # type: ignore[union-attr]
    for own in domains:
        _translated(np.arange(len(lead.levels)), lead, own)  # type: ignore[arg-type]
    return lead


def _translated(actions: np.ndarray, given: Domain, own: Domain) -> np.ndarray:
    """Turn actions as one domain holds them into those of another."""
    if given.levels is None or own is given:
        return actions
    return own.read(given.levels.labels.tolist(), "Another of the models")[actions.astype(int)]


@dataclass(frozen=True, eq=False)
class _Mixed(Source, Shortcuts):
    """The parts' draws, end to end."""

    parts: Sequence[Any]
    shares: np.ndarray
    known: Facts

    @cached_property
    def facts(self) -> Facts:
        return self.known

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        classes = self.parts[0].classes
        return [
            match_labels(part.classes, classes, "Each model", "outcomes") for part in self.parts
        ]

    def known_mean(self) -> Average:
        pairs = zip(self.parts, self._orders, strict=True)
        p, logs = np.array([np.array(part.average())[..., own] for part, own in pairs]).swapaxes(
            0, 1
        )
        shares = self.shares[:, None, None]
        with np.errstate(divide="ignore"):
            return Average((shares * p).sum(0), scipy.special.logsumexp(logs + np.log(shares), 0))

    def simulating(self, seed: int) -> Source:
        return replace(
            self, parts=[replace(p, source=p.source.simulating(seed)) for p in self.parts]
        )

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        starts = np.cumsum([0, *(part.n_sample for part in self.parts)])
        picks = np.arange(starts[-1])[draws]
        present, which = np.unique(starts[1:].searchsorted(picks, "right"), return_inverse=True)
        blocks = [
            self.parts[k].source.block(rows, ALL if draws is ALL else picks[which == i] - starts[k])
            for i, k in enumerate(present)
        ]
        if self.parts[0].classes is None:
            return Stacked(blocks, which)
        scores = np.empty((rows.stop - rows.start, len(self._orders[0]), len(picks)))
        for i, block in enumerate(blocks):
            scores[..., which == i] = block.log_probabilities()[:, self._orders[present[i]]]
        return Log(scores)


@dataclass(frozen=True, eq=False)
class _MixedResponses(ResponseSource):
    parts: Sequence[Any]
    shares: np.ndarray
    domain: Domain
    known: Facts

    @cached_property
    def facts(self) -> Facts:
        return self.known

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        arms = [p.under(_translated(actions, self.domain, p.domain), rows) for p in self.parts]
        return mixed(arms, self.shares)

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        return any(part.source.is_training(outcomes) for part in self.parts)

    def are_alike(self, one: int, other: int) -> np.ndarray | None:
        lead = next(part for part in self.parts if part.domain is self.domain)
        return lead.source.are_alike(one, other)


@dataclass(frozen=True, eq=False)
class _ReorderedResponses(ResponseSource):
    base: Any
    order: np.ndarray

    @cached_property
    def facts(self) -> Facts:
        return self.base.source.facts

    def under(self, actions: np.ndarray, rows: slice) -> PredictionState:
        own = self.order[rows]
        span = slice(int(own.min()), int(own.max()) + 1)
        filled = np.full(span.stop - span.start, actions[0])
        filled[own - span.start] = actions
        return _in_order(self.base.under(filled, span), own - span.start, unlabelled(len(own)))

    def is_training(self, outcomes: np.ndarray | None) -> bool:
        back = None if outcomes is None else outcomes[np.argsort(self.order)]
        return self.base.source.is_training(back)

    def are_alike(self, one: int, other: int) -> np.ndarray | None:
        found = self.base.source.are_alike(one, other)
        return None if found is None else found[self.order]
