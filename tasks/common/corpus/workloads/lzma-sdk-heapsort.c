#include "Sort.c"
#include "workload.h"

int main(void) {
    static UInt32 keys[20000];
    for (int round = 0; round < 25; round++) {
        size_t count = 19000 + draw(1000);
        for (size_t at = 0; at < count; at++) keys[at] = draw(1 << 30);
        HeapSort(keys, count);
        note_bytes(keys, count * sizeof *keys);
    }
    return report();
}
