"""Downloading a transformer, converting it to ONNX and running it."""
