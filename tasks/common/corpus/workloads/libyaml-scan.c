/* Each file declares this type anew, since their header has no guard. */
#define yaml_string_t api_string
#include "api.c"
#undef yaml_string_t
#define yaml_string_t reader_string
#include "reader.c"
#undef yaml_string_t
#include "scanner.c"
#include "workload.h"

int main(void) {
    static char text[400000];
    char *end = text, key[16], value[16];
    for (int entry = 0; entry < 1000; entry++) {
        *put_word(key) = *put_word(value) = 0;
        end += sprintf(end, "- %s: %s %s # %s\n  list: [%u, \"%s\\n\", '%s']\n  text: |\n    %s %s %s\n", key, value, key,
                       value, draw(99999), key, value, value, key, value);
    }
    for (int round = 0; round < 14; round++) {
        yaml_parser_t parser;
        yaml_parser_initialize(&parser);
        yaml_parser_set_input_string(&parser, (const unsigned char *)text, end - text);
        for (int last = 0; !last;) {
            yaml_token_t token;
            if (!yaml_parser_scan(&parser, &token)) return 1;
            note(token.type + token.end_mark.index);
            if (token.type == YAML_SCALAR_TOKEN) note_bytes(token.data.scalar.value, token.data.scalar.length);
            last = token.type == YAML_STREAM_END_TOKEN;
            yaml_token_delete(&token);
        }
        yaml_parser_delete(&parser);
    }
    return report();
}
