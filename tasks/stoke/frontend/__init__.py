"""Turns C, C++ or assembly into the code to beat."""
