"""A loss and a source that define only what their interfaces require work with the rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import bayesdec as bd
from bayesdec._decision.choices import make_choices
from bayesdec._decision.totals import simulate_total
from bayesdec._families.categorical import Logit
from bayesdec._loss.loss import Loss
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import ALL, Source
from bayesdec._predictive.weights import Weights
from tests.helpers import LOPSIDED, refuses

LOGITS = np.random.default_rng(0).normal(-1, 1, (6, 1, 400))
COSTS = np.array(LOPSIDED, float)


class Held(Source):
    def block(self, rows, draws=ALL):
        return Logit(LOGITS[rows][..., draws])


@dataclass(frozen=True, eq=False)
class Lopsided(Loss):
    def per_draw(self, part, actions=None):
        losses = COSTS.T @ part.family.probabilities()
        return losses if actions is None else np.take_along_axis(losses, actions[..., None], 1)

    def realized(self, outcome, rows, choice, draws=ALL):
        return COSTS[outcome, choice[:, None]]

    def value_of_outcome(self, prediction, choice):
        regrets = COSTS - COSTS.min(axis=1, keepdims=True)
        return (prediction.average().probability * regrets.T[choice]).sum(axis=1)


def test_they_decide_as_an_array_and_a_matrix_do():
    labels = pd.Index([0, 1])
    prediction = Prediction(Held(), Weights("sampled", 1, 400), labels, pd.RangeIndex(6))
    choices = make_choices(bd.Predictive(prediction), Lopsided(labels, reject=None))
    decision = bd.decide(bd.Predictive.from_logits(LOGITS.transpose(2, 0, 1)), bd.LossMatrix(COSTS))
    assert_allclose(choices.expected, decision.expected_loss)
    assert_allclose(choices.runner_up()[1], decision.margin)
    for name, values in choices.uncertainty(z=3).items():
        assert_allclose(values, decision.uncertainty()[name])
    total = simulate_total(choices, rival=None, size=None, seed=1)
    assert_allclose(total, decision.total_loss(random_seed=1))


def test_a_result_built_from_anything_but_its_state_names_the_right_call():
    for kind, call in [
        (bd.Predictive, "from_draws"),
        (bd.Decision, "bd.decide"),
        (bd.GridFit, "fit_grid"),
    ]:
        with refuses(call):
            kind([[0.5, 0.5]])
