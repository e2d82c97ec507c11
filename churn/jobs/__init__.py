"""What validating, training and scoring have in common."""
