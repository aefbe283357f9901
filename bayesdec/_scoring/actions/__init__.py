"""Setting some of a model's inputs, as an action does."""
