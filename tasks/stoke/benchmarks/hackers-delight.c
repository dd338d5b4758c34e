/* The test programs: 25 tricks from Henry S. Warren's Hacker's Delight, numbered as in Gulwani et al.,
 * "Synthesis of Loop-Free Programs" (PLDI 2011). Each is written from its definition. */
#include <stdint.h>

/* Turn off the lowest set bit. */
uint32_t p01(uint32_t x) { return x & (x - 1); }
/* Zero exactly if x is one less than a power of two. */
uint32_t p02(uint32_t x) { return x & (x + 1); }
/* Isolate the lowest set bit. */
uint32_t p03(uint32_t x) { return x & -x; }
/* Mask the lowest set bit and the zeros below it. */
uint32_t p04(uint32_t x) { return x ^ (x - 1); }
/* Fill in below the lowest set bit. */
uint32_t p05(uint32_t x) { return x | (x - 1); }
/* Turn on the lowest clear bit. */
uint32_t p06(uint32_t x) { return x | (x + 1); }
/* Isolate the lowest clear bit. */
uint32_t p07(uint32_t x) { return ~x & (x + 1); }
/* Mask the trailing zeros. */
uint32_t p08(uint32_t x) { return ~x & (x - 1); }
/* Absolute value. */
uint32_t p09(int32_t x) {
    uint32_t sign = x >> 31;
    return (x ^ sign) - sign;
}
/* Whether x and y have equally many leading zeros. */
uint32_t p10(uint32_t x, uint32_t y) { return (x ^ y) <= (x & y); }
/* Whether x has fewer. */
uint32_t p11(uint32_t x, uint32_t y) { return (x & ~y) > y; }
/* Whether x has no more. */
uint32_t p12(uint32_t x, uint32_t y) { return (y & ~x) <= x; }
/* Sign. */
uint32_t p13(int32_t x) { return (x >> 31) | (-(uint32_t)x >> 31); }
/* Average, rounded down. */
uint32_t p14(uint32_t x, uint32_t y) { return (x & y) + ((x ^ y) >> 1); }
/* Average, rounded up. */
uint32_t p15(uint32_t x, uint32_t y) { return (x | y) - ((x ^ y) >> 1); }
/* Maximum. */
uint32_t p16(uint32_t x, uint32_t y) { return ((x ^ y) & -(uint32_t)(x >= y)) ^ y; }
/* Turn off the lowest run of set bits. */
uint32_t p17(uint32_t x) { return ((x | (x - 1)) + 1) & x; }
/* Whether x is a power of two. */
uint32_t p18(uint32_t x) { return !(x & (x - 1)) && x; }
/* Exchange the field under a mask with the field k bits above it. */
uint32_t p19(uint32_t x, uint32_t mask, uint32_t k) {
    uint32_t change = (x ^ (x >> k)) & mask;
    return x ^ change ^ (change << k);
}
/* The next number with as many set bits. */
uint32_t p20(uint32_t x) {
    uint32_t lowest = x & -x, carried = x + lowest;
    return carried | ((x ^ carried) >> 2) / lowest;
}
/* Cycle through three values: a gives b, b gives c, and c gives a. */
uint32_t p21(uint32_t x, uint32_t a, uint32_t b, uint32_t c) {
    return (-(uint32_t)(x == c) & (a ^ c)) ^ (-(uint32_t)(x == a) & (b ^ c)) ^ c;
}
/* Parity. */
uint32_t p22(uint32_t x) {
    x ^= x >> 1;
    x ^= x >> 2;
    return (x & 0x11111111) * 0x11111111 >> 28 & 1;
}
/* Count the set bits. */
uint32_t p23(uint32_t x) {
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    x += x >> 8;
    x += x >> 16;
    return x & 0x3f;
}
/* Round up to a power of two. */
uint32_t p24(uint32_t x) {
    x -= 1;
    x |= x >> 1;
    x |= x >> 2;
    x |= x >> 4;
    x |= x >> 8;
    x |= x >> 16;
    return x + 1;
}
/* The high half of a product, from 16-bit halves. */
uint32_t p25(uint32_t x, uint32_t y) {
    uint32_t x0 = x & 0xffff, x1 = x >> 16, y0 = y & 0xffff, y1 = y >> 16;
    uint32_t first = x1 * y0 + (x0 * y0 >> 16);
    uint32_t second = x0 * y1 + (first & 0xffff);
    return x1 * y1 + (first >> 16) + (second >> 16);
}
