"""A block of distributions over numbers, averaged over its draws."""
