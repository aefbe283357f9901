"""From models to predictives. Knows nothing of losses."""
