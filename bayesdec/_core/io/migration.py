"""Bringing a file from an earlier format to the newest. No other code knows the earlier ones."""

import json
from collections.abc import Collection
from typing import Any


def migrate(meta: dict[str, Any], version: int, variables: Collection[str]) -> None:
    """Rewrite a file's JSON in place. Format 2 only added to format 1, so one step serves both."""
    if version >= 3:
        return
    if "fit" in meta:
        for route in meta["fit"]["routes"]:
            _route_from_2(route)
    if "n_obs" in meta:
        _prediction_from_2(meta)
    if "choice" in variables:
        _decision_from_2(meta, variables)


def _prediction_from_2(meta: dict[str, Any]) -> None:
    name = "losses" if "loss_draws" in meta else "numbers" if "family" in meta else "classes"
    meta |= {"prediction": name, "strata": [], "warnings": meta.get("doubts", [])}
    meta["facts"] = {
        "rounding": meta["rounding"],
        "has_exact_mean": meta["closed_form"],
        "shares_effects": meta["shared_effects"],
        "is_simulated": meta.get("simulated", False),
        "prevalence": meta.get("prevalence"),
    }
    if "layers" in meta:
        meta["form"] = _form_from_2(meta["layers"])


def _decision_from_2(meta: dict[str, Any], variables: Collection[str]) -> None:
    kind = "free" if "overruled" not in meta else "overruled" if meta["overruled"] else "listed"
    meta["decision"] = "allocation" if "shadow_price" in variables else kind
    meta["decision_warnings"] = meta.get("decision_doubts", [])
    if "loss" in variables:
        meta["loss"] = {"name": "table", "rounding": meta["loss_rounding"]}
    loss = meta.setdefault("loss", {"name": "draws"})
    loss |= {"name": loss["name"] or "function", "reject": meta.get("reject"), "bounds": None}
    loss["per_row"] = [name for name in ("under", "over") if name in variables]


def _form_from_2(layers: list[str]) -> str:
    """Format 2 listed a form's layers from the outside in."""
    tree: list = []
    for name in reversed(layers):
        tree = [[name, *tree]]
    return json.dumps(tree[0])


def _route_from_2(route: dict[str, Any]) -> None:
    route |= {"units": None, "censoring": None}  # it keeps the scale that it had
    route |= {"draw_labels": route.pop("hypotheses"), "warnings": route.pop("doubts")}
    _reader_from_2(*route["reader"])
    for predictor in filter(None, (route["predictor"], route["equals"])):
        tag, family = predictor["scorer"]["family"]
        if tag == "layers":
            predictor["scorer"]["family"] = ["form", _form_from_2(family)]
        for _, priors in predictor["effects_of"]["by_input"]:
            priors["warnings"] = priors.pop("doubts")


def _reader_from_2(kind: str, reader: dict[str, Any]) -> None:
    reader["preparation"] = None
    if kind == "formula":
        for _, term in reader["formula"]["terms"]:
            term["factors"] = [[_reading_from_2(*each)] for each in term.pop("readings")]
    elif kind == "table":
        reader |= {"constants": [], "clocks": []}
        for own in reader["explained"]:
            own["entries"] = list(map(_entry_from_2, own.pop("columns")))
        for own in reader["checks"]:
            own["entries"] = [
                {"readings": [_reading_from_2(*each) for each in readings], "fallbacks": []}
                for readings in own.pop("columns")
            ]


def _entry_from_2(readings: list) -> dict[str, list]:
    """Format 2 let numbers, or else the coarsest labels, answer for an unseen label."""
    n_labels = [fields["values"][1][0] if tag == "coded" else 0 for tag, fields in readings]
    entry: dict[str, list] = {"readings": [], "fallbacks": []}
    for reading, size in zip(readings, n_labels, strict=True):
        entry["readings" if size <= max(min(n_labels), 2) else "fallbacks"].append(
            _reading_from_2(*reading)
        )
    return entry


def _reading_from_2(tag: str, fields: dict[str, Any]) -> list:
    if tag == "scaled":
        fields["function"] = "x"
    elif tag == "coded":
        fields["known"] = {"labels": fields.pop("labels"), "salt": None}
    return [tag, fields]
