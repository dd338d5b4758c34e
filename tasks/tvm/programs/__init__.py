"""What the service opens: a network or a script, and its operators. None of this imports TVM."""
