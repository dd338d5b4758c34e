"""Applies edits with gcc, where they are flags, and checks what comes of them."""
