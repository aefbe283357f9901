"""The MAP and the MLE."""
