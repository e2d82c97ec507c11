"""The one place that turns a date's rows into a model's features."""
