/* Stand-in: a shuffled list holds 1 to n, and one of them twice. Finds which, in two ways that need no more memory. */
#include <stdio.h>
#include <stdlib.h>

static unsigned state = 11;

static int below(int limit) {
    state = state * 1664525 + 1013904223;
    return (int)((state >> 8) % (unsigned)limit);
}

int *deal(int count, int twice) {
    int *list = malloc((count + 1) * sizeof *list);
    for (int at = 0; list && at <= count; at++) {
        int other = below(at + 1);
        list[at] = other == at ? 0 : list[other];
        list[other] = at ? at : twice;
    }
    return list;
}

int by_parity(const int *list, int count) {
    int left = 0;
    for (int at = 0; at <= count; at++)
        left ^= list[at] ^ at;
    return left;
}

int by_cycle(const int *list) {
    int slow = list[0], fast = list[slow];
    for (; slow != fast; fast = list[list[fast]])
        slow = list[slow];
    for (slow = 0; slow != fast; fast = list[fast])
        slow = list[slow];
    return slow;
}

int main(void) {
    for (int count = 1; count < 100000; count *= 3) {
        int twice = 1 + below(count), *list = deal(count, twice);
        if (!list || by_parity(list, count) != twice || by_cycle(list) != twice)
            return 1;
        printf("%d of %d\n", twice, count);
        free(list);
    }
    return 0;
}
