/* Stand-in: draws the Mandelbrot set in characters, and checks that the picture is its own mirror image. */
#include <stdio.h>
#include <string.h>

enum { HALF = 12, COLUMNS = 72, LIMIT = 200 };

static int escape(double re, double im) {
    double x = 0, y = 0;
    int steps = 0;
    while (steps < LIMIT && x * x + y * y <= 4) {
        double next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
        steps++;
    }
    return steps;
}

int main(void) {
    static char picture[2 * HALF + 1][COLUMNS + 1];
    for (int row = 0; row <= 2 * HALF; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            int steps = escape(column / 24.0 - 2.25, (row - HALF) / 10.0);
            picture[row][column] = steps == LIMIT ? '#' : " .:-=+*%"[steps > 21 ? 7 : steps / 3];
        }
        puts(picture[row]);
    }
    for (int row = 0; row < HALF; row++)
        if (strcmp(picture[row], picture[2 * HALF - row]))
            return 1;
    return escape(-1, 0) != LIMIT || escape(1, 1) != 2;
}
