/* Stand-in: SHA-1, against the digests that FIPS 180 gives for "abc" and for a million times "a". */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct { uint32_t hash[5], block[16]; uint64_t bytes; } Sha;

static uint32_t rotated(uint32_t word, int by) { return word << by | word >> (32 - by); }

static void compress(Sha *sha) {
    uint32_t *w = sha->block, a = sha->hash[0], b = sha->hash[1], c = sha->hash[2], d = sha->hash[3], e = sha->hash[4];
    for (int t = 0; t < 80; t++) {
        uint32_t mixed = t < 20   ? (d ^ (b & (c ^ d))) + 0x5a827999
                         : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : t < 60 ? ((b & c) | (d & (b | c))) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        if (t >= 16)
            w[t % 16] = rotated(w[(t - 3) % 16] ^ w[(t - 8) % 16] ^ w[(t - 14) % 16] ^ w[t % 16], 1);
        mixed += rotated(a, 5) + e + w[t % 16];
        e = d, d = c, c = rotated(b, 30), b = a, a = mixed;
    }
    sha->hash[0] += a, sha->hash[1] += b, sha->hash[2] += c, sha->hash[3] += d, sha->hash[4] += e;
}

void feed(Sha *sha, unsigned char byte) {
    uint32_t *word = &sha->block[sha->bytes / 4 % 16];
    *word = *word << 8 | byte;
    if (++sha->bytes % 64 == 0)
        compress(sha);
}

void digest(const char *text, long times, char hex[41]) {
    Sha sha = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}, {0}, 0};
    while (times--)
        for (const char *letter = text; *letter; letter++)
            feed(&sha, (unsigned char)*letter);
    uint64_t bits = 8 * sha.bytes;
    for (feed(&sha, 0x80); sha.bytes % 64 != 56;)
        feed(&sha, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        feed(&sha, (unsigned char)(bits >> shift));
    for (int word = 0; word < 5; word++)
        sprintf(hex + 8 * word, "%08x", sha.hash[word]);
    puts(hex);
}

int main(void) {
    char brief[41], lengthy[41];
    digest("abc", 1, brief);
    digest("a", 1000000, lengthy);
    return strcmp(brief, "a9993e364706816aba3e25717850c26c9cd0d89d") ||
           strcmp(lengthy, "34aa973cd4c4daa4f61eeb2bdbad27316534016f");
}
