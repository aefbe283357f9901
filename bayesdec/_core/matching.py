"""Matching a user's headers and labels to known ones, however a file has spelled them.

An exact match wins. Otherwise both sides are reduced to keys, each looser than the last.
"""

import datetime as dt
import hashlib
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.labels import label_index, plain, positions

_INVISIBLE = dict.fromkeys([0, 0xAD, 0x200B, 0x200E, 0x200F, 0xFEFF])  # padding and hidden marks
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ t]\d\d:\d\d.*)?")
_OTHER_DATE = re.compile(r"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[/.]\d\d?[/.]\d\d?)( \d\d?:.*)?")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d{4}")


class Likeness(IntEnum):
    """How near a label comes to a known one."""

    EXACT = 0
    SPELLING = 1  # but for spaces, Unicode form, the kind of date or a float's width
    CASE = 2  # and for letter case
    PARSED = 3  # only as a number or a date, as "412" and "0412"
    TYPE = 4  # it matches none, and is not even of a known label's type
    NONE = 5


class Matches(NamedTuple):
    """For each label, the nearest known one: -1 if there is none, or several are as near."""

    at: np.ndarray
    likeness: np.ndarray


def tidied(label: Hashable) -> str:
    """Return a key that ignores spaces, Unicode form, the kind of a date and a float's width."""
    label = plain(label)
    if isinstance(label, str):
        return "text " + " ".join(
            unicodedata.normalize("NFKC", label).translate(_INVISIBLE).split()
        )
    if isinstance(label, dt.date | pd.Period):
        moment = label.start_time if isinstance(label, pd.Period) else pd.Timestamp(label)
        return "date " + (moment if moment.tz is None else moment.tz_convert("UTC")).isoformat()
    if isinstance(label, Real | Decimal):
        is_whole = float(label).is_integer()
        return f"number {int(label) if is_whole else np.float32(float(label))}"  # type: ignore[arg-type]
    return f"other {label!r}"


def folded(label: Hashable) -> str:
    """Return a key that also ignores letter case."""
    return tidied(label).casefold()


def _parsed(label: Hashable) -> str:
    kind, _, text = (key := folded(label)).partition(" ")
    if kind != "text":
        return key
    if _NUMBER.fullmatch(text):
        return folded(Decimal(text))
    if _OTHER_DATE.fullmatch(text):  # whether the day or the month comes first is not known
        return f"date {[int(part) for part in re.findall('[0-9]+', text)]}"
    if _ISO_DATE.fullmatch(text) or _MONTH.search(text):
        moment = pd.to_datetime(text.upper(), errors="coerce", format="mixed")
        return key if moment is pd.NaT else folded(moment)
    return key


def _type(label: Hashable) -> str:
    kind, _, text = folded(label).partition(" ")
    if kind == "text" and (_ISO_DATE.fullmatch(text) or _OTHER_DATE.fullmatch(text)):
        return "date written " + re.sub(r"\d+", "n", re.sub(r"\d{4}", "y", text))
    return "date in a zone" if kind == "date" and "+" in text else kind


def _exact(label: Hashable) -> str:
    return f"text {label}" if isinstance(label, str) else tidied(label)


_KEYS: dict[Likeness, Callable[[Hashable], str]] = {
    Likeness.EXACT: _exact,
    Likeness.SPELLING: tidied,
    Likeness.CASE: folded,
    Likeness.PARSED: _parsed,
    Likeness.TYPE: _type,
}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Known labels. With a `salt` they are digests, by which labels are matched but not listed."""

    labels: pd.Index
    salt: str | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def concealed(self, salt: str) -> "Vocabulary":
        """Replace each label by the digests of its keys."""
        digests = (
            " ".join(digest(salt + key(label)) for key in _KEYS.values()) for label in self.labels
        )
        return Vocabulary(label_index(digests), salt)

    def match(self, labels: Sequence[Hashable]) -> Matches:
        """Find the known label that is nearest to each."""
        at = positions(labels, self.labels)
        likeness = np.where(at < 0, Likeness.NONE, Likeness.EXACT)
        for level, key in _KEYS.items():
            pending = np.flatnonzero(likeness == Likeness.NONE)
            if not len(pending) or (level == Likeness.EXACT and self.salt is None):
                continue
            known = self._by_key(level)
            for i in pending.tolist():
                own = key(labels[i]) if self.salt is None else digest(self.salt + key(labels[i]))
                if level == Likeness.TYPE:
                    likeness[i] = Likeness.NONE if own in known else level
                elif own in known:
                    at[i], likeness[i] = known[own], level
        return Matches(at, likeness)

    def _by_key(self, level: Likeness) -> dict[str, int]:
        known: dict[str, int] = {}
        for i, label in enumerate(self.labels):
            key = _KEYS[level](label) if self.salt is None else label.split()[level]
            known[key] = -1 if key in known else i
        return known


def respelled(labels: Iterable[Hashable], known: Iterable[Hashable]) -> list[Hashable]:
    """Spell each label as the known one that it matches but for spaces, case and the like.

    A label stays as it is if it matches several, or if the known one is among the labels too.
    """
    labels, vocabulary = list(labels), Vocabulary(label_index(dict.fromkeys(known)))
    at, likeness = vocabulary.match(labels)
    is_variant = (at >= 0) & np.isin(likeness, [Likeness.SPELLING, Likeness.CASE])
    is_variant &= ~np.isin(at, at[likeness == Likeness.EXACT])
    return [
        vocabulary.labels[i] if variant else label
        for label, i, variant in zip(labels, at, is_variant, strict=True)
    ]


def digest(text: str) -> str:
    """Return a short one-way code for some text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:14]
