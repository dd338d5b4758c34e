#define NO_GZIP
#include "adler32.c"
#include "deflate.c"
#include "trees.c"
#include "zutil.c"
#include "workload.h"

int main(void) {
    enum { SIZE = 150000 };
    static Bytef packed[SIZE];
    Bytef *text = (Bytef *)PLAIN(SIZE);
    for (int level = 1; level <= 7; level += 3) {
        z_stream stream = {.next_in = text, .avail_in = SIZE, .next_out = packed, .avail_out = SIZE};
        if (deflateInit(&stream, level) != Z_OK || deflate(&stream, Z_FINISH) != Z_STREAM_END) return 1;
        note_bytes(packed, stream.total_out);
        deflateEnd(&stream);
    }
    return report();
}
