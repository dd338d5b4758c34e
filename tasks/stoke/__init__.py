"""Superoptimisation of loop-free x86-64 code, by stochastic search and with proof."""
