"""Schedules for Halide pipelines. The service never imports Halide: its loader and its workers do."""
