/* Compresses prose, and expands it again. */
#include "LzmaLib.h"
#include "workload.h"

int main(void) {
    enum { SIZE = 250000 };
    static unsigned char packed[SIZE], back[SIZE], settings[5];
    unsigned char *text = (unsigned char *)PLAIN(SIZE);
    for (int level = 1; level <= 5; level += 4) {
        size_t size = SIZE, settings_size = sizeof settings;
        if (LzmaCompress(packed, &size, text, SIZE, settings, &settings_size, level, 1 << 16, -1, -1, -1, -1, 1)) return 1;
        for (int round = 0; round < 3; round++) {
            size_t back_size = SIZE, read = size;
            if (LzmaUncompress(back, &back_size, packed, &read, settings, settings_size)) return 1;
            note_bytes(back, back_size);
        }
    }
    return report();
}
