"""Families of counts and real outcomes. Importing a family's module makes it known by its name."""

from bayesdec._distributions.numbers import (
    composed,
    continuous,
    counts,
    finite_mixture,
    further,
    given,
    simulations,
    stacked,
    transformed,
)
