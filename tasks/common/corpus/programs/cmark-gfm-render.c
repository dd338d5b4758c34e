/* Turns Markdown into HTML. */
#include "cmark-gfm.h"
#include "workload.h"

int main(void) {
    char *text = PROSE(200000, ", ", ".\n", ".\n\n", " *", "* ", " **", "** ", " `", "\n\n# ", "\n- ", "\n  1. ", "\n> ",
                       " [", "](/a) ", " &amp; ", " <b>");
    for (int round = 0; round < 14; round++) {
        char *html = cmark_markdown_to_html(text, strlen(text), round % 2 ? CMARK_OPT_SMART : 0);
        note_bytes(html, strlen(html));
        free(html);
    }
    return report();
}
