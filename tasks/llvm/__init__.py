"""Code size with LLVM: edits of the pipeline and options of `clang -Oz`."""
