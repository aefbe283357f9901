"""What each action costs. Knows no models."""
