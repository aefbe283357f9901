"""Losses that are tables of outcomes × actions."""
