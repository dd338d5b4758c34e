/* Runs a compiled pipeline as an ordinary program does: in a process of its own, with the C library's allocator as
   it comes. What a schedule pays to get and touch its memory is then part of its time.

   usage: runner CASE [OUTPUTS]

   The folder CASE has the file `arguments`, and N.raw for each input or scalar. After one run, the outputs are
   written as N.raw to the folder OUTPUTS. Then each number on standard input asks for that many runs, and is answered
   with the mean seconds of one. Nothing is freed: that would teach the allocator to keep large blocks.

   If OUTPUTS is `-`, nothing is computed. It prints the minimum and extent that each dimension of each buffer needs. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "HalideRuntime.h"

enum { REFUSED = 3, MACHINE_FAULT = 4, ALIGNMENT = 128, UNWRITTEN = 85 };

int pipeline_argv(void **arguments);

static void require(int holds, const char *what) {
    if (!holds) perror(what), exit(MACHINE_FAULT);
}

static void refuse(void *context, const char *message) {
    (void)context;
    fputs(message, stderr);
    _Exit(REFUSED);
}

static FILE *opened(const char *folder, const char *name, int number, const char *mode) {
    char path[4200];
    if (name) snprintf(path, sizeof path, "%s/%s", folder, name);
    else snprintf(path, sizeof path, "%s/%d.raw", folder, number);
    FILE *file = fopen(path, mode);
    require(file != NULL, path);
    return file;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int words, char **word) {
    FILE *described = opened(word[1], "arguments", 0, "r"), *file;
    int count, runs, query = words > 2 && !strcmp(word[2], "-");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    halide_set_error_handler(refuse);
    require(fscanf(described, "%d", &count) == 1, "arguments");
    void *arguments[count], *data[count];
    size_t bytes[count];
    char kinds[count];
    halide_buffer_t *buffers = calloc(count, sizeof *buffers);
    for (int at = 0; at < count; at++) { /* A line: kind (input, scalar, output), bytes, type, bits, dimensions. */
        halide_buffer_t *buffer = &buffers[at];
        int code, bits;
        require(fscanf(described, " %c%*s %zu %d %d %d", &kinds[at], &bytes[at], &code, &bits, &buffer->dimensions) == 5,
                "arguments");
        halide_dimension_t *dim = buffer->dim = calloc(buffer->dimensions + 1, sizeof *dim);
        for (int d = 0; d < buffer->dimensions; d++)
            require(fscanf(described, "%d %d %d", &dim[d].min, &dim[d].extent, &dim[d].stride) == 3, "arguments");
        buffer->type.code = code, buffer->type.bits = bits, buffer->type.lanes = 1;
        arguments[at] = buffer;
        if (query && kinds[at] != 's') continue;
        char *memory = malloc(bytes[at] + ALIGNMENT);
        require(memory != NULL, "malloc");
        buffer->host = data[at] = memory + ALIGNMENT - (size_t)memory % ALIGNMENT;
        if (kinds[at] == 's') arguments[at] = data[at];
        if (kinds[at] == 'o') {
            memset(data[at], bits == 1 ? 1 : UNWRITTEN, bytes[at]); /* A point that is skipped then differs. */
        } else {
            file = opened(word[1], NULL, at, "rb");
            require(fread(data[at], 1, bytes[at], file) == bytes[at] && !fclose(file), "input");
        }
    }
    if (pipeline_argv(arguments)) return REFUSED;
    for (int at = 0; query && at < count; at++)
        for (int d = 0; d < buffers[at].dimensions; d++)
            printf("%d %d\n", buffers[at].dim[d].min, buffers[at].dim[d].extent);
    if (query) return 0;
    for (int at = 0; words > 2 && at < count; at++) {
        if (kinds[at] != 'o') continue;
        file = opened(word[2], NULL, at, "wb");
        require(fwrite(data[at], 1, bytes[at], file) == bytes[at] && !fclose(file), "output");
    }
    puts("0");
    while (!fflush(stdout) && scanf("%d", &runs) == 1) {
        double began = now();
        for (int run = 0; run < runs; run++) pipeline_argv(arguments);
        printf("%.9f\n", (now() - began) / runs);
    }
    _Exit(0);
}
