/* Heat spreads over a plate for as many steps as the first argument says. */
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128 };
static float plates[2][SIDE][SIDE];

int main(int count, char **arguments) {
    int steps = count > 1 ? atoi(arguments[1]) : 1000;
    for (int x = 0; x < SIDE; x++)
        plates[0][0][x] = plates[1][0][x] = 100;
    for (int step = 0; step < steps; step++) {
        float(*from)[SIDE] = plates[step % 2], (*to)[SIDE] = plates[1 - step % 2];
        for (int y = 1; y < SIDE - 1; y++)
            for (int x = 1; x < SIDE - 1; x++)
                to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 4 + 0.001f;
    }
    printf("%.4f\n", plates[steps % 2][SIDE / 8][SIDE / 2]);
    return 0;
}
