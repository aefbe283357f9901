"""Risk functions, Bayes rules and minimax."""
