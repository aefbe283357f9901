"""A result as one page, for a reader who knows no statistics."""
