/* The primitives of terms.py. Arguments hold `w` bits, and the caller cuts the result to its width. */
#include <stdint.h>

typedef uint64_t u64;
typedef int64_t i64;
typedef unsigned __int128 u128;
typedef __int128 i128;
#define INLINE static inline __attribute__((always_inline))

INLINE i64 extend(u64 x, int w) { return (i64)(x << (64 - w)) >> (64 - w); }
INLINE u64 ones(u64 x, int w) { return __builtin_popcountll(x); }
INLINE u64 leading(u64 x, int w) { return x ? __builtin_clzll(x) - (64 - w) : w; }
INLINE u64 trailing(u64 x, int w) { return x ? __builtin_ctzll(x) : w; }
INLINE u64 swapped(u64 x, int w) { return __builtin_bswap64(x) >> (64 - w); }

INLINE u64 product(u64 x, u64 y, int w) { return x * y; }
INLINE u64 high(u64 x, u64 y, int w) { return w < 64 ? x * y >> w : (u128)x * y >> 64; }
INLINE u64 shigh(u64 x, u64 y, int w) {
    return w < 64 ? extend(x, w) * extend(y, w) >> w : (i128)(i64)x * (i64)y >> 64;
}

/* Where a division faults, its results may be anything. */
INLINE u128 joined(u64 hi, u64 lo, int w) { return (u128)hi << w | lo; }
INLINE u64 quotient(u64 hi, u64 lo, u64 d, int w) { return d ? joined(hi, lo, w) / d : 0; }
INLINE u64 modulus(u64 hi, u64 lo, u64 d, int w) { return lo - quotient(hi, lo, d, w) * d; }
INLINE i128 exact(u64 hi, u64 lo, u64 d, int w) {
    u128 dividend = (u128)(i128)extend(hi, w) << w | lo;
    return !d ? 0 : extend(d, w) == -1 ? (i128)-dividend : (i128)dividend / extend(d, w);
}
INLINE u64 squotient(u64 hi, u64 lo, u64 d, int w) { return exact(hi, lo, d, w); }
INLINE u64 smodulus(u64 hi, u64 lo, u64 d, int w) { return lo - squotient(hi, lo, d, w) * d; }
INLINE u64 sfaults(u64 hi, u64 lo, u64 d, int w) {
    i128 q = exact(hi, lo, d, w);
    return !d || q != extend(q, w);
}

/* A table is its length, and then its values. */
INLINE u64 looked_up(u64 table, u64 at) { return at < *(const u64 *)table ? ((const u64 *)table)[1 + at] : 0; }

#ifdef __BMI2__
INLINE u64 deposit(u64 x, u64 mask, int w) { return __builtin_ia32_pdep_di(x, mask); }
INLINE u64 gather(u64 x, u64 mask, int w) { return __builtin_ia32_pext_di(x, mask); }
#else
INLINE u64 deposit(u64 x, u64 mask, int w) {
    u64 r = 0;
    for (; mask; mask &= mask - 1, x >>= 1) r |= -(x & 1) & mask & -mask;
    return r;
}
INLINE u64 gather(u64 x, u64 mask, int w) {
    u64 r = 0;
    for (u64 bit = 1; mask; mask &= mask - 1, bit <<= 1) r |= x & mask & -mask ? bit : 0;
    return r;
}
#endif
