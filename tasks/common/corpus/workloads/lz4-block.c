/* Static, so that the many variants that are never called are not compiled. */
#define LZ4LIB_VISIBILITY static __attribute__((unused))
#define LZ4_PUBLISH_STATIC_FUNCTIONS
#include "lz4.c"
#include "workload.h"

int main(void) {
    enum { SIZE = 200000 };
    static char packed[2 * SIZE], back[SIZE];
    const char *text = PLAIN(SIZE);
    for (int round = 0; round < 30; round++) {
        int size = SIZE - draw(1000), written = LZ4_compress_default(text, packed, size, sizeof packed);
        if (LZ4_decompress_safe(packed, back, written, SIZE) != size || memcmp(text, back, size)) return 1;
        note_bytes(packed, written);
    }
    return report();
}
