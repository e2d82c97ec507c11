"""The steps of the nightly job: score, rank, validate, publish."""
