/* Stand-in: looks up the words of a text in a chained hash table, and prints those that are not there. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 13, LONGEST = 24 };
struct entry { struct entry *next; char word[LONGEST]; };
static struct entry *table[BUCKETS];

static const char *next_word(const char *text, char *word) {
    int length = 0;
    while (*text && !isalpha((unsigned char)*text))
        text++;
    for (; isalpha((unsigned char)*text); text++)
        if (length < LONGEST - 1)
            word[length++] = (char)tolower((unsigned char)*text);
    word[length] = 0;
    return length ? text : NULL;
}

static struct entry **slot(const char *word) {
    unsigned hash = 0;
    for (const char *letter = word; *letter; letter++)
        hash = 31 * hash + (unsigned char)*letter;
    struct entry **place = &table[hash % BUCKETS];
    while (*place && strcmp((*place)->word, word))
        place = &(*place)->next;
    return place;
}

int main(void) {
    const char *known = "a an and code compiler each from good is it makes of pass small smaller the to runs than";
    const char *text = "The compiler runs each pass, and teh code it makes is smaler than a good one.";
    char word[LONGEST];
    int wrong = 0;
    while ((known = next_word(known, word))) {
        struct entry **place = slot(word);
        if (!*place && !(*place = calloc(1, sizeof **place)))
            return 2;
        strcpy((*place)->word, word);
    }
    while ((text = next_word(text, word)))
        if (!*slot(word))
            printf("%d: %s\n", ++wrong, word);
    return wrong != 3;
}
