"""Converts an ONNX graph to Relax, node by node."""
