"""What all results share."""

from typing import NamedTuple

import numpy as np
import pytest

import bayesdec as bd
from bayesdec._core.io.record import Record
from tests.helpers import refuses


@pytest.mark.parametrize(
    ("kind", "call"),
    [(bd.Predictive, "from_draws"), (bd.Decision, "bd.decide"), (bd.GridFit, "fit_grid")],
)
def test_a_constructor_names_the_right_call(kind, call):
    with refuses(call):
        kind([[0.5, 0.5]])


def test_a_member_that_is_newer_than_the_file_takes_its_default(tmp_path):
    class Old(NamedTuple):
        value: np.ndarray

    class New(NamedTuple):
        value: np.ndarray
        error: np.ndarray | None = None

    record = Record("Decision")
    record.put_fields(Old(np.array([2.0])), "obs")
    record.write(tmp_path / "old.nc")
    assert Record.read(tmp_path / "old.nc").fields(New) == ([2.0], None)
