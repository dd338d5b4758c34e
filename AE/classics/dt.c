/* Stand-in: divides one array of doubles by another, over and over, and checks the result against pow. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 512, ROUNDS = 300 };

void divide(double *restrict values, const double *restrict by, size_t length) {
    for (size_t at = 0; at < length; at++)
        values[at] /= by[at];
}

int main(void) {
    double *values = aligned_alloc(64, LENGTH * sizeof *values), *by = aligned_alloc(64, LENGTH * sizeof *by), sum = 0;
    if (!values || !by)
        return 2;
    for (int at = 0; at < LENGTH; at++) {
        values[at] = at + 1;
        by[at] = 1 + cos(at) / 1000;
    }
    for (int round = 0; round < ROUNDS; round++)
        divide(values, by, LENGTH);
    for (int at = 0; at < LENGTH; sum += values[at++])
        if (fabs(values[at] * pow(by[at], ROUNDS) - (at + 1)) > 1e-6)
            return 1;
    printf("%.4f\n", sum);
    return 0;
}
