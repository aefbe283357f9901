"""Warnings in words that a page's reader knows. A file keeps only their text, which is matched."""

import re
from collections.abc import Iterable

# A warning's list of rows, and any list of their values after it. Quoted labels may hold brackets.
_LIST = r"""\[(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^]'"])*\]"""
_LISTED_ROWS = re.compile(rf"(?:rows?,?|rows that are labelled) {_LIST}(?:, with {_LIST})?")

_IN_PLAIN_WORDS = {
    "may not represent the posterior|Pareto k|do not reach the posterior|grid's edge": (
        "The model may not have been computed thoroughly enough, so the figures could be off."
    ),
    "another model|sampled on other values": (
        "The results may belong to another model, or to other data."
    ),
    "but is set to": "Some actions go beyond anything tried before, so their effect is a guess.",
    "but is far outside": "Some {nouns} are very unlike those that the model learned from.",
    "new groups of": "Some {nouns} are from groups of which the model knows nothing.",
    "is unreliable in": "Rare, extreme outcomes dominate some costs, which may be much higher.",
    "lies on a bound": "For some {nouns} the best amount is at the edge of the allowed range.",
    "seem to be values of the model's input": (
        "The action probably changes the outcome, but this analysis assumes that it does not."
    ),
    "keep their values": "Something that should change with the action may have been held fixed.",
    "`propensity`|No row was given|weights are so uneven": (
        "The past {nouns} are too few, or too unevenly treated, to check this plan well."
    ),
    "is far from the .* that it expected": "What happened is far from what the model expected.",
    "censor": "Some outcomes may have been cut short, but were counted as complete.",
    "prevalence": "These {nouns} have another mix of outcomes than the plan was made for.",
    "matched (by position|to the rows)|was read as|is read as|were dropped": (
        "A table could be read in more than one way, and may have been read in the wrong one."
    ),
    "Left out|joint MAP|several modes|one mode of": (
        "A simpler method, which serves for comparison, was unavailable or may be unfairly judged."
    ),
}
_OTHERWISE = "The analysis raised a technical doubt."


def for_readers(warnings: Iterable[str], *, row_labels: bool) -> list[tuple[str, list[str]]]:
    """Return each plain sentence, with the analyst's texts that it stands for."""
    found: dict[str, list[str]] = {}
    shown = (w if row_labels else _LISTED_ROWS.sub("rows (not shown)", w) for w in warnings)
    for warning in dict.fromkeys(shown):
        words = re.sub(_LIST, "", warning)  # the user's labels may say anything
        plain = (text for pattern, text in _IN_PLAIN_WORDS.items() if re.search(pattern, words))
        found.setdefault(next(plain, _OTHERWISE), []).append(warning)
    return list(found.items())
