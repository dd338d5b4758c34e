#include "autolink.c"
#include "buffer.c"
#include "document.c"
#include "escape.c"
#include "html.c"
#include "html_blocks.c"
#include "stack.c"
#include "workload.h"

int main(void) {
    enum { SIZE = 100000 };
    const char *text = PROSE(SIZE, ", ", ".\n", ".\n\n", " *so* ", " **and** ", " `x < y` ", "\n\n# ", "\n- ", "\n> ",
                             " [here](a/b.html) ", " & ", "\n\n    ");
    hoedown_document *document = hoedown_document_new(hoedown_html_renderer_new(0, 0), HOEDOWN_EXT_BLOCK, 16);
    for (int round = 0; round < 16; round++) {
        hoedown_buffer *html = hoedown_buffer_new(1 << 16);
        hoedown_document_render(document, html, (const uint8_t *)text, SIZE);
        note_bytes(html->data, html->size);
        hoedown_buffer_free(html);
    }
    return report();
}
