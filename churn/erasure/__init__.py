"""Removes customers on request, and keeps them out of later runs."""
