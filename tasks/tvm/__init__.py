"""The `tvm` task. Only the worker and the modules that it imports need TVM."""
