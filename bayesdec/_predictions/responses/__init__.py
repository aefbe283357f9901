"""Responses: predictions that depend on the action."""
