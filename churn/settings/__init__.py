"""Every table of churn.toml, the contract included."""
