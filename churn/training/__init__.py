"""Builds the training set, fits a challenger, and decides on its promotion."""
