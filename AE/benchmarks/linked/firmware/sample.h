#include <stddef.h>
#include <string.h>

/* Fills a buffer with bytes that compress, though not trivially. */
static void fill(unsigned char *bytes, size_t size) {
    unsigned x = 1;
    for (size_t at = 0; at < size; at++) {
        x = x * 1103515245 + 12345;
        bytes[at] = at > 300 && x >> 28 ? bytes[at - 1 - at / 64 % 299] : x >> 16;
    }
}
