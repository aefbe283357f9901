"""The argument `prepare`: the user's own step from a raw table to further columns."""
