/* Runs one of several Csmith programs, which the first argument names by a letter, and writes its checksum. For firmware's
 * processors it needs no more of Linux than QEMU's user mode has. */
#include <stdarg.h>

#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9)
#define DECLARE(n) int main##n(void);
#define LIST(n) main##n,
EACH(DECLARE)

static unsigned checksum;

int report(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    checksum = va_arg(arguments, unsigned);
    va_end(arguments);
    return 0;
}

static void run(char **words) {
    static int (*const programs[])(void) = {EACH(LIST)};
    programs[words[1][0] - 'a']();
}

#if defined __linux__
#include <unistd.h>
int main(int count, char **words) {
    run(words);
    return write(1, &checksum, 4) != 4;
}
#else
long call(long, long, long, long);
#if defined __riscv
enum { WRITE = 64, EXIT = 93 };
__asm__(".text; .globl _start, call; _start: addi a0, sp, 4; call begin; call: mv a7, a3; ecall; ret");
#else
enum { WRITE = 4, EXIT = 1 };
__asm__(".text; .globl _start, call; .thumb_func; _start: add r0, sp, #4; bl begin;"
        ".thumb_func; call: push {r7, lr}; mov r7, r3; svc 0; pop {r7, pc}");
#endif
__attribute__((used)) void begin(char **words) {
    run(words);
    call(1, (long)&checksum, 4, WRITE);
    call(0, 0, 0, EXIT);
}
#endif
