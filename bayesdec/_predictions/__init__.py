"""What may happen to each row, under each draw. Knows neither models nor losses."""
