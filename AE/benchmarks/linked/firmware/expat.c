#include <expat.h>
#include <string.h>

static const char *volatile documents[] = {
    "<?xml version='1.0'?><!DOCTYPE a [<!ENTITY e 'xy'><!ATTLIST b c CDATA 'd'>]>"
    "<a xmlns:n='urn:n'><b/><n:b n:f='&e;&#65;'>&e;&amp;<![CDATA[<z>]]></n:b><!-- no --><?p q?>\xc3\xa9</a>",
    "<a><b></a>",
};
static char seen[200];

/* A board has no source of randomness to salt the hash tables with. */
void arc4random_buf(void *bytes, size_t size) { memset(bytes, 7, size); }

static void start(void *_, const char *name, const char **attributes) {
    strcat(seen, name);
    while (*attributes) strcat(seen, *attributes++);
}
static void text(void *_, const char *bytes, int size) { strncat(seen, bytes, size); }

static int parsed(const char *document, size_t step) {
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    XML_SetStartElementHandler(parser, start);
    XML_SetCharacterDataHandler(parser, text);
    seen[0] = 0;
    for (size_t left = strlen(document), size; left; left -= size, document += size) {
        size = left < step ? left : step;
        if (!XML_Parse(parser, document, size, size == left)) break;
    }
    int error = XML_GetErrorCode(parser);
    XML_ParserFree(parser);
    return error;
}

int main(void) {
    for (size_t step = 1; step < 200; step += 7) {
        if (parsed(documents[0], step) || strcmp(seen, "abcdurn:n|burn:n|fxyAxy&<z>\xc3\xa9")) return 1;
        if (parsed(documents[1], step) != XML_ERROR_TAG_MISMATCH) return 2;
    }
    return 0;
}
