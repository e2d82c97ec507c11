"""Scores an extract, checks the result, and publishes it."""
