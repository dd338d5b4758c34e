"""Turns measurements into tables, figures and the manual's pages."""
