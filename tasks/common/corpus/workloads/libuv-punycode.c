#include "idna.c"
#include "workload.h"

void *uv__malloc(size_t size) { return malloc(size); }
void uv__free(void *block) { free(block); }

int main(void) {
    for (int round = 0; round < 20000; round++) {
        char name[256], ascii[1024], *end = name;
        for (int label = 0; label < 3; label++) {
            end = put_word(end);
            for (uint32_t left = draw(5); left; left--) *end++ = 0xc3 + draw(12), *end++ = 0x80 + draw(64);
            *end++ = '.';
        }
        ssize_t written = uv__idna_toascii(name, end, ascii, ascii + sizeof ascii);
        if (written < 0) return 1;
        note_bytes(ascii, written);
    }
    return report();
}
