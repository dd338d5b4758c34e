/* Stand-in: a mix of floating-point loops, calls and library functions, each with an answer that is known. */
#include <math.h>
#include <stdio.h>

static int report(const char *module, double found, double expected) {
    printf("%-12s %.6f\n", module, found);
    return fabs(found - expected) > 1e-6;
}

static void relax(double *cells, int count) {
    for (int cell = 1; cell < count - 1; cell++)
        cells[cell] = (cells[cell - 1] + cells[cell + 1]) / 2;
}

static void newton(double square, double guess, double *better) { *better = (guess + square / guess) / 2; }

int main(int count, char **arguments) {
    int rounds = 400 * count, wrong = 0, balance = 0;
    double cells[5] = {0, 0, 0, 0, 8}, series = 0, angle = 0.3, root = 1, value = 0.75;
    (void)arguments;
    for (int term = rounds; term > 0; term--)
        series += 1.0 / term / (term + 1);
    wrong += report("arithmetic", series, 1 - 1.0 / (rounds + 1));
    for (int round = 0; round < rounds; round++)
        relax(cells, 5);
    wrong += report("arrays", cells[1] + cells[3], 8);
    for (int round = 0; round < 6 * rounds; round++)
        balance += round % 2 ? (round % 3 ? 2 : -5) : (round % 3 ? -1 : 3);
    wrong += report("branches", balance, 0);
    for (int round = 0; round < rounds; round++)
        angle = atan(2 * sin(angle) * cos(angle) / (1 + cos(2 * angle)));
    wrong += report("trigonometry", angle, 0.3);
    for (int round = 0; round < rounds; round++)
        newton(6.25, root, &root);
    wrong += report("calls", root, 2.5);
    for (int round = 0; round < rounds; round++)
        value = sqrt(exp(2 * log(value)));
    return wrong + report("logarithms", value, 0.75);
}
