#include <libdeflate.h>
#include <stdlib.h>
#include "sample.h"

static unsigned char plain[100000], packed[110000], again[100000];

int main(void) {
    fill(plain, sizeof plain);
    struct libdeflate_decompressor *reader = libdeflate_alloc_decompressor();
    for (volatile int level = 1; level < 10; level++) {
        struct libdeflate_compressor *writer = libdeflate_alloc_compressor(level);
        size_t size = libdeflate_gzip_compress(writer, plain, sizeof plain, packed, sizeof packed);
        if (!size || size > sizeof plain / 2) return 1;
        memset(again, 0, sizeof again);
        if (libdeflate_gzip_decompress(reader, packed, size, again, sizeof again, NULL)) return 2;
        if (memcmp(plain, again, sizeof plain)) return 3;
        packed[size / 2] ^= 1;
        if (!libdeflate_gzip_decompress(reader, packed, size, again, sizeof again, NULL)) return 4;
        libdeflate_free_compressor(writer);
    }
    return 0;
}
