"""The original artifact's name for `supersonic.SuperOptimizer`."""

from supersonic import SuperOptimizer as SuperOptimizer
