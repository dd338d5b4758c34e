"""Writes a client's policy as `score(state, action, features)`, for a compiler that knows nothing of SuperSonic."""

FORMATS = {"python": ".py", "c": ".h", "onnx": ".onnx"}
"""Each format, which is a module here with a function `written`, and the suffix of its files."""
