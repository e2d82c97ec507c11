"""Receives an extract, reads it once and checks it, for training and scoring alike."""
