/* Parses HTML, some of it badly nested. */
#include "gumbo.h"
#include "workload.h"

static void walk(const GumboNode *node) {
    note(node->type);
    if (node->type == GUMBO_NODE_TEXT) note_bytes(node->v.text.text, strlen(node->v.text.text));
    if (node->type != GUMBO_NODE_ELEMENT) return;
    for (unsigned at = 0; at < node->v.element.children.length; at++) walk(node->v.element.children.data[at]);
}

int main(void) {
    GumboOptions options = kGumboDefaultOptions;
    options.max_errors = 0;
    for (int page = 0; page < 100; page++) {
        char *text = PROSE(20000, ", ", ".\n", "<p>", "</p>", "<li class='a b'>", "<a href=\"/x?y=1\">x</a>", "<br>",
                           "<em>so</em>", " &lt; ", "<div id=top>", "</div>", "<!-- no -->");
        GumboOutput *output = gumbo_parse_with_options(&options, text, strlen(text));
        walk(output->root);
        gumbo_destroy_output(output);
        free(text);
    }
    return report();
}
