"""A simulated telecom company, for the demo and the tests."""
