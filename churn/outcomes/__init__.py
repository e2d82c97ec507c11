"""Learning from time: snapshots and churn events become labels and realised performance."""
