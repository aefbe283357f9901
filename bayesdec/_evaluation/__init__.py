"""Judging decisions against each other and against what happened."""
