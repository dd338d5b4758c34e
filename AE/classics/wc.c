/* Stand-in: counts the lines, words and bytes of a file that it reads in small blocks. */
#include <stdio.h>

struct counts { long lines, words, bytes; };

static struct counts count(FILE *file) {
    struct counts counts = {0};
    char block[61];
    int inside = 0;
    for (size_t got; (got = fread(block, 1, sizeof block, file)); counts.bytes += (long)got)
        for (size_t at = 0; at < got; at++) {
            int blank = block[at] == ' ' || block[at] == '\t' || block[at] == '\n';
            counts.lines += block[at] == '\n';
            counts.words += !blank && !inside;
            inside = !blank;
        }
    return counts;
}

int main(void) {
    FILE *file = tmpfile();
    long written = 0;
    if (!file)
        return 2;
    for (int line = 0; line < 200; line++)
        written += fprintf(file, "line\t%d  of %*s\n", line, line % 11, "text");
    rewind(file);
    struct counts counts = count(file);
    printf("%ld %ld %ld\n", counts.lines, counts.words, counts.bytes);
    return counts.lines != 200 || counts.words != 800 || counts.bytes != written;
}
