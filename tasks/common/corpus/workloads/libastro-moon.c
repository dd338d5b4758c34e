#include "moon.c"
#include "workload.h"

void range(double *value, double period) { *value -= period * floor(*value / period); }

int main(void) {
    for (int round = 0; round < 1500; round++) {
        double found[5];
        moon(30000 + draw(2000000) / 100.0, found, found + 1, found + 2, found + 3, found + 4);
        note_bytes(found, sizeof found);
    }
    return report();
}
