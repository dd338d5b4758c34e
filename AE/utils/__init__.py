"""The names that notebooks of the original artifact call. All that they do is in `AE.live`."""
