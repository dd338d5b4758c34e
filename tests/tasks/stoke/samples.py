"""A function that compilers leave slow, and its rewrite."""

FILL = "x |= x << 1; x |= x << 2; x |= x << 4; x |= x << 8; x |= x << 16;"
FILL_REWRITE = "movl %edi, %eax; negl %eax; orl %edi, %eax"
OTHER = "unsigned other(unsigned x) { return x * x + 1; }\n"
