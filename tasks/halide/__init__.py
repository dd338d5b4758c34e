"""The `halide` task, which schedules Halide pipelines. Its service does not import Halide, which may crash."""
