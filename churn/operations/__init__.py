"""What an operator does between runs: look, roll back, prune."""
