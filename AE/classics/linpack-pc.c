/* Stand-in: solves a dense system by LU factorisation with partial pivoting, and checks the residual. */
#include <math.h>
#include <stdio.h>

enum { N = 60 };
static double matrix[N][N], side[N];
static int pivots[N];

/* The right side is the sum of the columns, so the solution is all ones. */
static void generate(void) {
    unsigned state = 7;
    for (int row = 0; row < N; row++)
        side[row] = 0;
    for (int column = 0; column < N; column++)
        for (int row = 0; row < N; row++) {
            state = state * 1664525 + 1013904223;
            side[row] += matrix[column][row] = (state >> 8) / 8388608.0 - 1;
        }
}

void add_multiple(int count, double factor, const double *from, double *to) {
    if (factor != 0)
        for (int at = 0; at < count; at++)
            to[at] += factor * from[at];
}

int largest(int count, const double *values) {
    int best = 0;
    for (int at = 1; at < count; at++)
        if (fabs(values[at]) > fabs(values[best]))
            best = at;
    return best;
}

static void eliminate(int step, double *column) {
    double pivot = column[pivots[step]];
    column[pivots[step]] = column[step];
    column[step] = pivot;
    add_multiple(N - step - 1, pivot, matrix[step] + step + 1, column + step + 1);
}

int factorise(void) {
    for (int step = 0; step < N; step++) {
        double *column = matrix[step];
        double pivot = column[pivots[step] = step + largest(N - step, column + step)];
        if (pivot == 0)
            return 0;
        column[pivots[step]] = column[step];
        column[step] = pivot;
        for (int row = step + 1; row < N; row++)
            column[row] /= -pivot;
        for (int later = step + 1; later < N; later++)
            eliminate(step, matrix[later]);
    }
    return 1;
}

void solve(double *values) {
    for (int step = 0; step < N; step++)
        eliminate(step, values);
    for (int step = N - 1; step >= 0; step--) {
        values[step] /= matrix[step][step];
        add_multiple(step, -values[step], matrix[step], values);
    }
}

int main(void) {
    double solution[N];
    generate();
    if (!factorise())
        return 1;
    for (int row = 0; row < N; row++)
        solution[row] = side[row];
    solve(solution);
    generate();
    for (int column = 0; column < N; column++)
        add_multiple(N, -solution[column], matrix[column], side);
    printf("x from %.6f to %.6f\n", solution[0], solution[N - 1]);
    return fabs(side[largest(N, side)]) > 1e-9;
}
