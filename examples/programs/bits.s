# The larger of %edi and %esi, unsigned, with no branch.
    .text
    .globl larger
larger:
    movl %edi, %eax
    subl %esi, %eax
    sbbl %ecx, %ecx
    andl %ecx, %eax
    negl %eax
    addl %edi, %eax
    ret
