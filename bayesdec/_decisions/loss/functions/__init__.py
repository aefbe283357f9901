"""Losses that are functions. Importing a loss's module makes it known by its name."""

from bayesdec._decisions.loss.functions import closed_forms, custom
