/* The portable cipher, and not the processor's instructions. */
#include "CpuArch.h"
#undef MY_CPU_X86_OR_AMD64
#undef MY_CPU_ARM_OR_ARM64
#include "Aes.c"
#include "workload.h"

int main(void) {
    enum { BLOCKS = 4096 };
    static UInt32 state[AES_NUM_IVMRK_WORDS] __attribute__((aligned(16)));
    Byte *data = (Byte *)PLAIN(16 * BLOCKS), *key = (Byte *)PLAIN(48);
    AesGenTables();
    for (int round = 0; round < 50; round++) {
        (round % 2 ? Aes_SetKey_Dec : Aes_SetKey_Enc)(state + 4, key, 16 + 8 * draw(3));
        AesCbc_Init(state, key + 32);
        (round % 2 ? AesCbc_Decode : AesCbc_Encode)(state, data, BLOCKS);
    }
    note_bytes(data, 16 * BLOCKS);
    return report();
}
