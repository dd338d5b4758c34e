/* Kernels that clients are chosen on. None computes what a test program does. */
#include <stdint.h>

uint32_t narrow_nibbles(uint32_t x) {
    x &= 0x0f0f0f0f;
    x = (x | x >> 4) & 0x00ff00ff;
    return (x | x >> 8) & 0xffff;
}
uint32_t saturating_subtract(uint32_t x, uint32_t y) { return (x - y) & (((~x & y) | (~(x ^ y) & (x - y))) >> 31) - 1; }
uint32_t low_zero_bytes(uint32_t x) { return !(x & 0xff) + !(x & 0xffff) + !(x & 0xffffff) + !x; }
uint32_t strip_zeros(uint32_t x) { return x / (x & -x); }
uint32_t any_bit_set(uint32_t x) {
    x |= x >> 16;
    x |= x >> 8;
    x |= x >> 4;
    x |= x >> 2;
    return (x | x >> 1) & 1;
}
uint32_t byte_sum(uint32_t x) { return (x & 0xff) + (x >> 8 & 0xff) + (x >> 16 & 0xff) + (x >> 24); }
uint32_t low_product(uint32_t x, uint32_t y) {
    return (x & 0xffff) * (y & 0xffff) + (((x >> 16) * (y & 0xffff) + (x & 0xffff) * (y >> 16)) << 16);
}
uint32_t signed_less_by_bits(uint32_t x, uint32_t y) { return ((x - y) ^ ((x ^ y) & ((x - y) ^ x))) >> 31; }
uint32_t expand_565_red(uint32_t x) { return (x >> 11 & 31) << 3 | (x >> 11 & 31) >> 2; }
uint32_t utf8_length(uint32_t c) { return 1 + (c >= 0x80) + (c >= 0x800) + (c >= 0x10000); }
