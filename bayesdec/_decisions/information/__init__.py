"""What it is worth to learn something before deciding."""
