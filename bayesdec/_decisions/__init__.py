"""From predictives and losses to actions. Knows nothing of models."""
