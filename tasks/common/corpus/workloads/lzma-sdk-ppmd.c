#include "Ppmd7.c"
#undef MASK
#include "Ppmd7Enc.c"
#include "workload.h"

static void *take(ISzAllocPtr self, size_t size) { return malloc(size); }
static void give(ISzAllocPtr self, void *block) { free(block); }
static void emit(IByteOutPtr self, Byte byte) { note(byte); }

int main(void) {
    enum { SIZE = 200000 };
    static CPpmd7 model;
    ISzAlloc heap = {take, give};
    IByteOut out = {emit};
    const Byte *text = (const Byte *)PLAIN(SIZE);
    Ppmd7_Construct(&model);
    if (!Ppmd7_Alloc(&model, 1 << 22, &heap)) return 1;
    model.rc.enc.Stream = &out;
    Ppmd7z_Init_RangeEnc(&model);
    Ppmd7_Init(&model, 4);
    Ppmd7z_EncodeSymbols(&model, text, text + SIZE);
    Ppmd7z_Flush_RangeEnc(&model);
    return report();
}
