"""What both sides share: predictives, loss matrices, labels and row blocks."""
