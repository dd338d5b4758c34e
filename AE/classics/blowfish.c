/* Stand-in: Schneier's Blowfish cipher, with its tables computed from pi, against its published test vectors. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 16, KEYS = ROUNDS + 2, WORDS = KEYS + 4 * 256, LIMBS = WORDS + 3 };
static uint32_t pi[LIMBS], tables[WORDS];

static int divide(const uint32_t *number, uint32_t by, uint32_t *quotient) {
    uint64_t rest = 0, any = 0;
    for (int limb = 0; limb < LIMBS; limb++) {
        rest = rest << 32 | number[limb];
        any |= quotient[limb] = (uint32_t)(rest / by);
        rest %= by;
    }
    return any != 0;
}

static void add_arctangent(uint32_t factor, uint32_t inverse, int negative) {
    uint32_t power[LIMBS] = {factor * inverse}, term[LIMBS];
    for (uint32_t odd = 1; divide(power, inverse * inverse, power); odd += 2, negative = !negative) {
        uint64_t carry = (uint64_t)negative;
        divide(power, odd, term);
        for (int limb = LIMBS - 1; limb >= 0; limb--, carry >>= 32)
            pi[limb] = (uint32_t)(carry += (uint64_t)pi[limb] + (negative ? ~term[limb] : term[limb]));
    }
}

void cipher(uint32_t block[2], int backwards) {
    const uint32_t *box = tables + KEYS;
    uint32_t left = block[0], right = block[1];
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t x = left ^ tables[backwards ? KEYS - 1 - round : round];
        uint32_t mixed = (box[x >> 24] + box[256 + (x >> 16 & 255)]) ^ box[512 + (x >> 8 & 255)];
        left = right ^ (mixed + box[768 + (x & 255)]);
        right = x;
    }
    block[0] = right ^ tables[backwards ? 0 : KEYS - 1];
    block[1] = left ^ tables[backwards ? 1 : KEYS - 2];
}

void set_key(const unsigned char *key, int length) {
    uint32_t block[2] = {0};
    memcpy(tables, pi + 1, sizeof tables);
    for (int byte = 0; byte < 4 * KEYS; byte++)
        tables[byte / 4] ^= (uint32_t)key[byte % length] << (24 - byte % 4 * 8);
    for (int word = 0; word < WORDS; word += 2) {
        cipher(block, 0);
        memcpy(tables + word, block, sizeof block);
    }
}

int main(void) {
    static const uint32_t published[2][2] = {{0x4ef99745, 0x6198dd78}, {0x51866fd5, 0xb85ecb8a}};
    add_arctangent(16, 5, 0);
    add_arctangent(4, 239, 1);
    for (uint32_t ones = 0; ones < 2; ones++) {
        unsigned char key[8];
        uint32_t block[2] = {-ones, -ones};
        set_key(memset(key, 255 * (int)ones, sizeof key), sizeof key);
        cipher(block, 0);
        printf("%08x%08x\n", block[0], block[1]);
        if (memcmp(block, published[ones], sizeof block))
            return 1;
        cipher(block, 1);
        if (block[0] != -ones || block[1] != -ones)
            return 1;
    }
    return 0;
}
