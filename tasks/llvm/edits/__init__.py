"""The edits of LLVM's pipeline, and the actions that make them."""
