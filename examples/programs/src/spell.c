#include "calc.h"

size_t spell(long number, unsigned base, char *text, size_t room) {
    char backwards[66];
    size_t count = 0, written = 0;
    unsigned long rest = number < 0 ? -(unsigned long)number : (unsigned long)number;
    do
        backwards[count++] = "0123456789abcdef"[rest % base];
    while (rest /= base);
    if (number < 0)
        backwards[count++] = '-';
    while (count && written + 1 < room)
        text[written++] = backwards[--count];
    text[written] = 0;
    return written;
}
