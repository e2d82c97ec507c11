"""Each date's extract, kept as Parquet."""
