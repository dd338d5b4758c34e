/* Runs and times the libraries that native.py builds, in a process that may die.
 *
 *   stopwatch run LIBRARY COUNT FILE FUNCTION...   the outputs of each function on each case in FILE, as bytes
 *   stopwatch time ROUNDS FILE LIBRARY...          for each round and library, nanoseconds per pass of each loop
 *
 * A case is a record of RECORD words: inputs, or on the way back, outputs. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORD = 16, TIMED = 256, PASSES = 64, LOOPS = 5, MOST = 1 << 16, LIBRARIES = 16 };
static const char *const loop_names[LOOPS] = {"ss.latency", "ss.throughput", "ss.call", "ss.link", "ss.cycle"};
typedef void Loop(const uint64_t *cases, uint64_t passes);
typedef void Runner(const uint64_t *in, uint64_t *out);

static void *need(void *found, const char *what) {
    if (!found) fprintf(stderr, "cannot load %s: %s\n", what, dlerror()), exit(2);
    return found;
}

static uint64_t *load(const char *path) {
    uint64_t *words = need(aligned_alloc(4096, MOST * RECORD * 8), "the cases");
    fread(words, 8, MOST * RECORD, need(fopen(path, "rb"), path));
    return words;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "run")) {
        void *library = need(dlopen(argv[2], RTLD_NOW), argv[2]);
        uint64_t *cases = load(argv[4]), out[RECORD] = {0};
        for (int f = 5; f < argc; f++) {
            Runner *run = need(dlsym(library, argv[f]), argv[f]);
            for (int i = 0; i < atoi(argv[3]); i++, cases += RECORD) run(cases, out), fwrite(out, 8, RECORD, stdout);
        }
        return 0;
    }
    Loop *loops[LIBRARIES * LOOPS];
    int order[LIBRARIES * LOOPS], count = 0;
    double times[LIBRARIES * LOOPS];
    uint64_t *cases = load(argv[3]);
    for (int l = 4; l < argc && l < 4 + LIBRARIES; l++)
        for (int k = 0; k < LOOPS; k++, count++)
            order[count] = count, loops[count] = need(dlsym(need(dlopen(argv[l], RTLD_NOW), argv[l]), loop_names[k]), argv[l]);
    for (int round = 0; round < atoi(argv[2]); round++) {
        for (int i = count - 1; i > 0; i--) {
            int j = rand() % (i + 1), held = order[i];
            order[i] = order[j], order[j] = held;
        }
        for (int i = 0; i < count; i++) {
            Loop *loop = loops[order[i]];
            loop(cases, 4); /* Warms the caches and the branch predictor. */
            double start = now();
            loop(cases, PASSES);
            times[order[i]] = (now() - start) / (PASSES * TIMED);
        }
        fwrite(times, sizeof *times, count, stdout);
    }
    return 0;
}
