"""Turns a program into TIR functions, with calls to our kernels where they fit."""
