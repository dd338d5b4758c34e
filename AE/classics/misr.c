/* Stand-in: a multiple-input signature register. One wrong bit always changes the signature, and many mostly do. */
#include <stdio.h>
#include <string.h>

enum { CELLS = 8, VECTORS = 24, TRIALS = 4000 };
static const char taps[CELLS] = {1, 0, 1, 1, 1, 0, 0, 0};
static unsigned state = 1;

static int coin(int odds) {
    state = state * 1664525 + 1013904223;
    return (state >> 16) % odds == 0;
}

static int signature(char stream[VECTORS][CELLS]) {
    char cells[CELLS] = {0};
    int packed = 0;
    for (int vector = 0; vector < VECTORS; vector++) {
        char feedback = cells[CELLS - 1];
        for (int cell = CELLS - 1; cell >= 0; cell--)
            cells[cell] = (cell ? cells[cell - 1] : 0) ^ (feedback & taps[cell]) ^ stream[vector][cell];
    }
    for (int cell = 0; cell < CELLS; cell++)
        packed |= cells[cell] << cell;
    return packed;
}

int main(void) {
    char good[VECTORS][CELLS], bad[VECTORS][CELLS];
    int aliased = 0;
    for (int bit = 0; bit < VECTORS * CELLS; bit++)
        good[bit / CELLS][bit % CELLS] = (char)coin(2);
    for (int trial = 0; trial < TRIALS; trial++) {
        int single = trial < VECTORS * CELLS;
        memcpy(bad, good, sizeof bad);
        for (int bit = 0; bit < VECTORS * CELLS; bit++)
            bad[bit / CELLS][bit % CELLS] ^= single ? bit == trial : coin(9);
        if (signature(bad) == signature(good)) {
            if (single)
                return 1;
            aliased++;
        }
    }
    printf("aliasing %.4f, in theory %.4f\n", (double)aliased / TRIALS, 1.0 / (1 << CELLS));
    return aliased > TRIALS / 64;
}
