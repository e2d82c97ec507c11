"""Turns churn events into labels and realised performance."""
