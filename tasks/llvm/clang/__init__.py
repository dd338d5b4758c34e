"""Applies edits with stock clang, opt and lld, and checks what comes of them."""
