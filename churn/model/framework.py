"""Keras on TensorFlow, imported without the start-up noise. Import both from here."""

import logging
import os

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN announces itself before any log level applies, and is no faster on networks this small.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Products this small gain nothing from more threads, and one thread sums in one order.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import keras
import tensorflow as tf

__all__ = ["keras", "tf"]

# Each fit compiles functions of its own, which TensorFlow reports as retracing.
tf.get_logger().setLevel(logging.ERROR)
tf.config.experimental.enable_op_determinism()
