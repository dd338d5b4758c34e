/* Compares the library with plain C, at the estimated size and at others. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "HalideRuntime.h"
#include "sharpen.h"

static int clamp(int at, int size) { return at < 0 ? 0 : at < size ? at : size - 1; }

static int wrong_pixels(int width, int height) {
    uint8_t *photo = malloc(width * height);
    int32_t *result = malloc(width * height * sizeof *result);
    int peak = 1, wrong = 0;
    for (int at = 0; at < width * height; at++)
        if ((photo[at] = rand() % 100) > peak) peak = photo[at];
    halide_dimension_t shape[] = {{0, width, 1}, {0, height, width}};
    halide_buffer_t in = {.host = photo, .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = shape};
    halide_buffer_t out = {.host = (uint8_t *)result, .type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = shape};
    if (sharpen(&in, 3, &out)) exit(1);
    for (int at = 0; at < width * height; at++) {
        int soft = 0;
        for (int near = 0; near < 9; near++)
            soft += photo[clamp(at / width + near / 3 - 1, height) * width + clamp(at % width + near % 3 - 1, width)];
        wrong += result[at] != photo[at] * (255 / peak) + 3 * (9 * photo[at] - soft);
    }
    free(photo);
    free(result);
    return wrong;
}

int main(void) {
    int wrong = wrong_pixels(1920, 1080) + wrong_pixels(333, 77) + wrong_pixels(1, 1);
    printf("%d wrong pixels\n", wrong);
    return wrong != 0;
}
