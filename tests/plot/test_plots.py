import matplotlib.pyplot as plt
import numpy as np
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.helpers import LOPSIDED, point


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_compare_marks_the_threshold_and_the_changed_rows():
    outcomes = ["<$5", r"$\bad$"]
    candidates = {"bayes": point([0.1, 0.25, 1], outcomes), "map": point([0, 0.15, 1], outcomes)}
    given = plt.subplots()[1]
    ax = bd.plot.compare(bd.compare(candidates, bd.LossMatrix(LOPSIDED)), ax=given)
    assert ax is given
    assert legend(ax) == ["same choice (2)", "choices differ (1)", "cost threshold 0.2"]
    assert_allclose(np.asarray(ax.collections[1].get_offsets()), [[0.15, 0.25]])
