"""A job's lock, record, scratch folder and summary."""
