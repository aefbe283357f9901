"""Bringing the description of a saved fit from an earlier format to the newest."""

from typing import Any


def migrated(fit: dict[str, Any], version: int) -> dict[str, Any]:
    """Rewrite the JSON of a saved fit, in place. Format 1 had none."""
    if version < 3:
        for route in fit["routes"]:
            route["units"] = None  # it keeps the scale that it had
            route["censoring"] = None
            route["draw_labels"] = route.pop("hypotheses")
            _reader_from_2(*route["reader"])
    return fit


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
