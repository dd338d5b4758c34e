/* Kernels that clients train on. None computes what a test program does. */
#include <stdint.h>

uint32_t gray_decode_byte(uint32_t x) {
    x &= 0xff;
    x ^= x >> 4;
    x ^= x >> 2;
    return x ^ x >> 1;
}
uint32_t spread_byte(uint32_t x) {
    x &= 0xff;
    x = (x | x << 4) & 0x0f0f;
    x = (x | x << 2) & 0x3333;
    return (x | x << 1) & 0x5555;
}
uint32_t even_bits(uint32_t x) {
    x &= 0x55555555;
    x = (x | x >> 1) & 0x33333333;
    x = (x | x >> 2) & 0x0f0f0f0f;
    x = (x | x >> 4) & 0x00ff00ff;
    return (x | x >> 8) & 0xffff;
}
uint32_t byte_signs(uint32_t x) { return (x >> 7 & 1) | (x >> 14 & 2) | (x >> 21 & 4) | (x >> 28 & 8); }
uint32_t fill_upwards(uint32_t x) {
    x |= x << 1;
    x |= x << 2;
    x |= x << 4;
    x |= x << 8;
    return x | x << 16;
}
uint32_t byte_length(uint32_t x) { return (x > 0) + (x > 0xff) + (x > 0xffff) + (x > 0xffffff); }
uint32_t log2_of_power(uint32_t x) {
    x &= -x;
    return !!(x & 0xaaaaaaaa) | !!(x & 0xcccccccc) << 1 | !!(x & 0xf0f0f0f0) << 2 | !!(x & 0xff00ff00) << 3 |
           !!(x & 0xffff0000) << 4;
}
uint32_t saturating_add(uint32_t x, uint32_t y) {
    uint32_t sum = x + y;
    return sum | -(((x & y) | ((x | y) & ~sum)) >> 31);
}
uint32_t less_by_bits(uint32_t x, uint32_t y) { return ((~x & y) | ((~x | y) & (x - y))) >> 31; }
uint32_t add_overflows(uint32_t x, uint32_t y) { return ((x + y) ^ x) >> 31 & ((x + y) ^ y) >> 31; }
uint32_t majority(uint32_t x, uint32_t y, uint32_t z) { return (x & y) ^ (x & z) ^ (y & z); }
uint32_t masked_sum(uint32_t x, uint32_t y) { return (x ^ y) + 3 * (x & y) - (x & ~y) - (~x & y); }
uint32_t divide_by_ten(uint32_t x) {
    x &= 0xff;
    uint32_t q = (x >> 1) + (x >> 2);
    q = (q + (q >> 4)) >> 3;
    return q + (x - q * 10 > 9);
}
uint32_t repeat_byte(uint32_t x) {
    x &= 0xff;
    x ^= x << 8;
    return x ^ x << 16;
}
uint32_t clamp_to_byte(int32_t x) { return (x & ~(x >> 31) | (255 - (int64_t)x) >> 63) & 255; }
uint32_t modulo_lowest(uint32_t x, uint32_t y) { return x % (y & -y); }
uint32_t pack_565(uint32_t x) { return (x >> 19 & 31) << 11 | (x >> 10 & 63) << 5 | (x >> 3 & 31); }
uint32_t is_hex_letter(uint32_t c) { return (c - 'a' < 6) + (c - 'A' < 6); }
uint32_t nibble_sum(uint32_t x) { return (x & 15) + (x >> 4 & 15) + (x >> 8 & 15) + (x >> 12 & 15); }
uint32_t carry_free_add(uint32_t x, uint32_t y) { return ((x & 0x7f7f7f7f) + (y & 0x7f7f7f7f)) ^ ((x ^ y) & 0x80808080); }
uint32_t zigzag_round_trip(int32_t x) {
    uint32_t coded = (uint32_t)x << 1 ^ (uint32_t)(x >> 31);
    return (coded >> 1 ^ -(coded & 1)) + 1;
}
uint32_t top_bit_of_byte(uint32_t x) {
    x &= 0xff;
    x |= x >> 1;
    x |= x >> 2;
    x |= x >> 4;
    return x - (x >> 1);
}
uint32_t distance(uint32_t x, uint32_t y) {
    uint32_t borrow = -(uint32_t)(((uint64_t)x - y) >> 63);
    return ((x - y) ^ borrow) - borrow;
}
uint32_t bits_that_differ(uint32_t x, uint32_t y) {
    uint32_t d = (x ^ y) & 0xf;
    return (d & 1) + (d >> 1 & 1) + (d >> 2 & 1) + (d >> 3);
}
uint64_t add_in_halves(uint64_t x, uint64_t y) {
    uint64_t low = (x & 0xffffffff) + (y & 0xffffffff);
    return ((x >> 32) + (y >> 32) + (low >> 32)) << 32 | (low & 0xffffffff);
}
uint64_t widen_bytes(uint64_t x) {
    x &= 0xffffffff;
    x = (x | x << 16) & 0x0000ffff0000ffff;
    return (x | x << 8) & 0x00ff00ff00ff00ff;
}
uint32_t two_bits_set(uint32_t x) {
    uint32_t rest = x & (x - 1);
    return rest && !(rest & (rest - 1));
}
uint32_t align_up(uint32_t x, uint32_t k) { return (x + (1u << (k & 7)) - 1) / (1u << (k & 7)) * (1u << (k & 7)); }
uint32_t mix(uint32_t x) {
    x ^= x << 13;
    x ^= x >> 17;
    return x ^ x << 5;
}
uint32_t next_subset(uint32_t x, uint32_t set) { return ((x | ~set) + 1) & set; }
uint32_t reverse_nibble(uint32_t x) { return (x & 1) << 3 | (x & 2) << 1 | (x >> 1 & 2) | (x >> 3 & 1); }
uint32_t blend_if_equal(uint32_t x, uint32_t y, uint32_t z) {
    uint32_t d = x ^ y, unequal = (int32_t)(d | -d) >> 31;
    return (z & ~unequal) | (x & unequal);
}
