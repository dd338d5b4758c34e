#include <bzlib.h>
#include <unistd.h>
#include "sample.h"

static unsigned char plain[150000], packed[160000], again[150000];

void bz_internal_error(int code) { _exit(code ? 9 : 8); }

int main(void) {
    fill(plain, sizeof plain);
    for (volatile int kind = 0; kind < 3; kind++) {
        unsigned size = sizeof packed, room = sizeof again;
        if (kind == 2) memset(plain + 1000, 'a', 1000), memcpy(plain + 70000, plain, 70000);
        if (BZ2_bzBuffToBuffCompress((char *)packed, &size, (char *)plain, sizeof plain, 1, 0, 1 + 30 * (kind & 1))) return 1;
        if (size > sizeof plain / 2) return 2;
        if (BZ2_bzBuffToBuffDecompress((char *)again, &room, (char *)packed, size, kind & 1, 0)) return 3;
        if (room != sizeof plain || memcmp(plain, again, room)) return 4;
    }
    return 0;
}
