/* Stand-in: reverses the bits of words by swapping halves, and checks that against one bit at a time. */
#include <stdint.h>
#include <stdio.h>

uint32_t reverse32(uint32_t word) {
    uint32_t mask = ~0u;
    for (int shift = 16; shift; shift /= 2) {
        mask ^= mask << shift;
        word = (word >> shift & mask) | (word << shift & ~mask);
    }
    return word;
}

uint64_t reverse64(uint64_t word) {
    return (uint64_t)reverse32((uint32_t)word) << 32 | reverse32(word >> 32);
}

static uint64_t slowly(uint64_t word, int bits) {
    uint64_t reversed = 0;
    for (; bits--; word >>= 1)
        reversed = reversed << 1 | (word & 1);
    return reversed;
}

int main(void) {
    uint64_t word = 1, sum = 0;
    for (int round = 0; round < 20000; round++) {
        word = word * 6364136223846793005u + 7;
        if (reverse64(word) != slowly(word, 64) || reverse32((uint32_t)word) != slowly(word, 32))
            return 1;
        sum += reverse64(word);
    }
    printf("%016llx\n", (unsigned long long)sum);
    return 0;
}
