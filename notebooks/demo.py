"""The original artifact's name for `supersonic.demo_run`."""

from supersonic import demo_run as demo_run
