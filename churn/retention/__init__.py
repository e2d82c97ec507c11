"""What retention teams act on: the call list, its control group, and the effect of calling."""
