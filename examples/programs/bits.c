#include <stdint.h>

uint32_t round_up(uint32_t x) {
    x--;
    x |= x >> 1;
    x |= x >> 2;
    x |= x >> 4;
    x |= x >> 8;
    x |= x >> 16;
    return x + 1;
}

uint32_t lowest_bit(uint32_t x) { return x & -x; }
