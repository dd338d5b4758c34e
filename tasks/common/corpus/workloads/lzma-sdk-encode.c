#include "LzmaEnc.c"
#include "LzFind.c"
#include "CpuArch.c"
#include "workload.h"

static void *take(ISzAllocPtr self, size_t size) { return malloc(size); }
static void give(ISzAllocPtr self, void *block) { free(block); }

int main(void) {
    enum { SIZE = 100000 };
    static Byte packed[SIZE], header[LZMA_PROPS_SIZE];
    SizeT written = SIZE, header_size = sizeof header;
    ISzAlloc heap = {take, give};
    CLzmaEncProps settings;
    LzmaEncProps_Init(&settings);
    settings.dictSize = 1 << 16;
    const Byte *text = (const Byte *)PLAIN(SIZE);
    if (LzmaEncode(packed, &written, text, SIZE, &settings, header, &header_size, 0, NULL, &heap, &heap)) return 1;
    note_bytes(packed, written);
    return report();
}
