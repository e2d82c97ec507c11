"""Self-contained HTML pages for people: one for each run, and one for each model."""
