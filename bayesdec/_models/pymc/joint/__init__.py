"""Models whose rows depend on each other: Gaussian processes, time series and lagged inputs.

New rows are appended to the training rows, each latent vector is extended given its known part,
and the new rows' answers are kept. If that changes a training row's answer, the model is refused.
"""
