"""SuperSonic as an autoscheduler: one call in Python, and a plugin for generators. It times nothing."""

from supersonic_tasks.halide.autoscheduler.scheduling import autoschedule as autoschedule
