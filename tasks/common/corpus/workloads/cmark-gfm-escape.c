#include "src/buffer.c"
#include "src/cmark_ctype.c"
#include "src/houdini_href_e.c"
#include "src/houdini_html_e.c"
#include "workload.h"

int main(void) {
    enum { SIZE = 100000 };
    cmark_mem heap = {calloc, realloc, free};
    cmark_strbuf out = CMARK_BUF_INIT(&heap);
    const uint8_t *text = (const uint8_t *)PROSE(SIZE, " <", "> ", " & ", "\"", "/", "  \n", " \xc3\xa9", "\\*");
    for (int round = 0; round < 16; round++) {
        cmark_strbuf_clear(&out);
        houdini_escape_html0(&out, text, SIZE, round % 2);
        houdini_escape_href(&out, text, SIZE);
        cmark_strbuf_normalize_whitespace(&out);
        cmark_strbuf_unescape(&out);
        note_bytes(out.ptr, out.size);
    }
    return report();
}
