#include "cache.c"
#include "hash.c"
#include "lz77.c"
#include "util.c"
#include "workload.h"

int main(void) {
    enum { SIZE = 200000 };
    const unsigned char *text = (const unsigned char *)PLAIN(SIZE);
    ZopfliOptions options;
    ZopfliBlockState block;
    ZopfliLZ77Store store;
    ZopfliHash hash;
    ZopfliInitOptions(&options);
    ZopfliInitBlockState(&options, 0, SIZE, 0, &block);
    ZopfliInitLZ77Store(text, &store);
    ZopfliAllocHash(ZOPFLI_WINDOW_SIZE, &hash);
    ZopfliLZ77Greedy(&block, text, 0, SIZE, &store, &hash);
    note_bytes(store.litlens, store.size * sizeof *store.litlens);
    note_bytes(store.dists, store.size * sizeof *store.dists);
    return report();
}
