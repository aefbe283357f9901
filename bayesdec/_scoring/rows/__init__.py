"""Reading the rows that a user hands to a model."""
