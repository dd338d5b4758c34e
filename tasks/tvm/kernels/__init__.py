"""Our own kernels for the float32 operators of a network, and their schedules."""
