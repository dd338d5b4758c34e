/* Starts `main` on a board of QEMU's, and hands its status to QEMU by semihosting. QEMU loads all the sections. */
#include <stdio.h>

extern char __stack[];
int main(void);

static int discard(char c, FILE *file) { return (void)file, c; }
static FILE nowhere = FDEV_SETUP_STREAM(discard, 0, 0, _FDEV_SETUP_WRITE);
FILE *const stderr = &nowhere;

__attribute__((used, noreturn)) void _exit(int status) {
    enum { EXIT_WITH_STATUS = 0x20, APPLICATION_EXIT = 0x20026 };
    int block[] = {APPLICATION_EXIT, status};
#ifdef __arm__
    register int call __asm__("r0") = EXIT_WITH_STATUS, *argument __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(argument) : "memory");
#else
    register int call __asm__("a0") = EXIT_WITH_STATUS, *argument __asm__("a1") = block;
    __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 0x1f; ebreak; srai x0, x0, 7; .option pop"
                     : : "r"(call), "r"(argument) : "memory");
#endif
    for (;;) {}
}

__attribute__((used)) void reset(void) { _exit(main()); }

#ifdef __arm__
__attribute__((used, section(".start"))) void *const _start[] = {__stack, reset};
#else
__attribute__((used, naked, section(".start"))) void _start(void) { __asm__("la sp, __stack; j reset"); }
#endif
