/* The filters that make machine code compress better. */
#include "Bra.c"
#include "Delta.c"
#include "workload.h"

int main(void) {
    static Byte code[1 << 17] __attribute__((aligned(16))), state[DELTA_STATE_SIZE];
    for (size_t at = 0; at < sizeof code; at++) code[at] = draw(256);
    for (int round = 0; round < 60; round++) {
        z7_BranchConv_ARM64_Enc(code, sizeof code, 4 * round);
        z7_BranchConv_ARMT_Dec(code, sizeof code, 4 * round);
        z7_BranchConv_PPC_Enc(code, sizeof code, 4 * round);
        z7_BranchConv_ARM_Dec(code, sizeof code, 4 * round);
        Delta_Init(state);
        (round % 2 ? Delta_Decode : Delta_Encode)(state, 1 + draw(8), code, sizeof code);
    }
    note_bytes(code, sizeof code);
    return report();
}
