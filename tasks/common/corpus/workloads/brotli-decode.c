#include "common/constants.c"
#include "common/context.c"
#include "common/dictionary.c"
#include "common/platform.c"
#include "common/shared_dictionary.c"
#include "common/transform.c"
#include "dec/bit_reader.c"
#include "dec/decode.c"
#include "dec/huffman.c"
#include "dec/prefix.c"
#include "dec/state.c"
#include "dec/static_init.c"
#include "workload.h"

/* A compressed text of the package's own tests. */
extern const uint8_t packed[], packed_end[];
__asm__(".pushsection .rodata\npacked: .incbin \"../tests/testdata/alice29.txt.compressed\"\npacked_end:\n.popsection");

int main(void) {
    static uint8_t plain[200000];
    for (int round = 0; round < 40; round++) {
        size_t size = sizeof plain;
        if (BrotliDecoderDecompress(packed_end - packed, packed, &size, plain) != BROTLI_DECODER_RESULT_SUCCESS) return 1;
        note_bytes(plain, size);
    }
    return report();
}
