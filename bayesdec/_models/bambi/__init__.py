"""Bambi models."""
