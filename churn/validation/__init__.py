"""Decides whether an extract can be trusted: its suite, and the checks against earlier data."""
