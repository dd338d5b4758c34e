"""Reads an ONNX model, imports it into TVM, and holds TVM to what ONNX Runtime computes."""
