"""The encoder, the Keras network, and how a model is trained, judged and stored."""
