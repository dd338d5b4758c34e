"""A pipeline as data: its file, its definitions, its inputs and outputs, and what the analysis finds in them."""
