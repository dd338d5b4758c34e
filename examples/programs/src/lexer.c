#include "calc.h"

static int digit(char letter) {
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return (letter | 32) >= 'a' && (letter | 32) <= 'f' ? (letter | 32) - 'a' + 10 : 99;
}

void advance(struct reader *reader) {
    const char *at = reader->rest;
    int base = 10;
    while (*at == ' ' || *at == '\t' || *at == '\n')
        at++;
    if (digit(*at) >= base) {
        reader->next = (struct token){*at ? SYMBOL : END, *at};
        reader->rest = at + (*at != 0);
        return;
    }
    if (at[0] == '0' && (at[1] == 'x' || at[1] == 'b')) {
        base = at[1] == 'x' ? 16 : 2;
        at += 2;
    }
    for (reader->next = (struct token){NUMBER, 0}; digit(*at) < base; at++)
        reader->next.value = reader->next.value * base + digit(*at);
    reader->rest = at;
}
