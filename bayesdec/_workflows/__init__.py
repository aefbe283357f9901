"""Tasks that span both models and losses."""
