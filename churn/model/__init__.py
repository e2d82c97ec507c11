"""The encoder and the Keras network, and how a model is fitted and stored."""
