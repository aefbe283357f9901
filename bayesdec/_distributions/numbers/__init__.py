"""Families of counts and real outcomes. Importing a family's module makes it known by its name."""

from bayesdec._distributions.numbers import continuous, counts, further, given, simulations
from bayesdec._distributions.numbers.composite import composed, finite_mixture, stacked, transformed
