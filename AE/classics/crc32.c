/* Stand-in: CRC-32 by a table, against its standard check value and the residue of a message with its own CRC. */
#include <stdint.h>
#include <stdio.h>

static uint32_t table[256];

static void tabulate(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t rest = byte;
        for (int bit = 0; bit < 8; bit++)
            rest = rest >> 1 ^ (rest & 1 ? 0xedb88320 : 0);
        table[byte] = rest;
    }
}

uint32_t crc32(uint32_t so_far, const void *data, size_t length) {
    uint32_t rest = ~so_far;
    for (const unsigned char *byte = data; length--; byte++)
        rest = rest >> 8 ^ table[(rest ^ *byte) & 255];
    return ~rest;
}

int main(void) {
    unsigned char message[1004];
    tabulate();
    for (int at = 0; at < 1000; at++)
        message[at] = (unsigned char)(at * at / 7);
    uint32_t sum = crc32(crc32(0, message, 333), message + 333, 667);
    for (int byte = 0; byte < 4; byte++)
        message[1000 + byte] = (unsigned char)(sum >> 8 * byte);
    printf("%08x\n", sum);
    return crc32(0, "123456789", 9) != 0xcbf43926 || crc32(0, message, sizeof message) != 0x2144df1c;
}
