"""scikit-learn classifiers that keep their posterior, and predict under any loss."""

from bayesdec.estimators._bootstrap import BayesianBootstrap
from bayesdec.estimators._naive_bayes import BayesianNaiveBayes
from bayesdec.estimators._pymc import BayesianLogisticRegression, BayesianMLP

__all__ = ["BayesianBootstrap", "BayesianLogisticRegression", "BayesianMLP", "BayesianNaiveBayes"]
