"""Operators and networks as ONNX models, built in code with random weights."""
