"""Turns sources into typed Arrow batches, under a contract."""
