"""The steps of the weekly job: gather examples, train a challenger, decide on it."""
