/* Stand-in: counts the words of a text in an open hash table, and lists them by frequency. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 64 };
struct tally { const char *word; int count; };
static struct tally table[SLOTS];

static void count(const char *word) {
    unsigned at = 2166136261u;
    for (const char *letter = word; *letter; letter++)
        at = (at ^ (unsigned char)*letter) * 16777619u;
    while (table[at % SLOTS].word && strcmp(table[at % SLOTS].word, word))
        at++;
    table[at % SLOTS].word = word;
    table[at % SLOTS].count++;
}

static int commoner(const void *left, const void *right) {
    const struct tally *a = left, *b = right;
    if (a->count != b->count)
        return b->count - a->count;
    return a->count ? strcmp(a->word, b->word) : 0;
}

int main(void) {
    static char text[] = "One pass finds the loops, the next pass moves code out of the loops, "
                         "and the last pass finds that the code is dead.";
    int words = 0, listed = 0;
    for (char *letter = text; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    for (char *word = strtok(text, " ,."); word; word = strtok(NULL, " ,."), words++)
        count(word);
    qsort(table, SLOTS, sizeof *table, commoner);
    for (struct tally *each = table; each->count; listed += each++->count)
        printf("%4d %s\n", each->count, each->word);
    return listed != words || strcmp(table[0].word, "the") || table[0].count != 5;
}
