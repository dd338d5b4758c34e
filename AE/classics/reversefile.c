/* Stand-in: writes the lines of a file last to first. Doing it twice must give the file back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *slurp(FILE *file, size_t *length) {
    size_t room = 32, got;
    char *text = malloc(room);
    rewind(file);
    for (*length = 0; text && (got = fread(text + *length, 1, room - *length, file));)
        if ((*length += got) == room)
            text = realloc(text, room *= 2);
    if (!text)
        exit(2);
    return text;
}

static void reverse(FILE *from, FILE *to) {
    size_t end;
    char *text = slurp(from, &end);
    while (end) {
        size_t start = end - 1;
        while (start && text[start - 1] != '\n')
            start--;
        fwrite(text + start, 1, end - start, to);
        end = start;
    }
    free(text);
}

int main(void) {
    FILE *first = tmpfile(), *second = tmpfile(), *third = tmpfile();
    size_t before, after;
    if (!first || !second || !third)
        return 2;
    for (int line = 1; line <= 30; line++)
        fprintf(first, "%*d\n", line % 7, line * line);
    reverse(first, stdout);
    reverse(first, second);
    reverse(second, third);
    char *original = slurp(first, &before), *again = slurp(third, &after);
    return before != after || memcmp(original, again, before);
}
