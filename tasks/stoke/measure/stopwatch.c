/* Runs and times the libraries that native.py builds, in a process that may die.
 *
 *   stopwatch run LIBRARY COUNT FILE FUNCTION...   the outputs of each function on each case in FILE, as bytes
 *   stopwatch try LIBRARY COUNT FILE FUNCTION...   the same, but a trap only sets the last word of its record
 *   stopwatch time ROUNDS FILE LIBRARY...          for each round and library, nanoseconds per pass of each loop
 *
 * A case is a record of RECORD words: inputs, or on the way back, outputs. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORD = 16, TIMED = 256, PASSES = 64, LOOPS = 6, LIBRARIES = 16 };
static const char *const loop_names[LOOPS] = {"ss.latency", "ss.throughput", "ss.call", "ss.array", "ss.link", "ss.cycle"};
typedef void Loop(const uint64_t *cases, uint64_t passes);
typedef void Runner(const uint64_t *in, uint64_t *out);

static void *need(void *found, const char *what) {
    if (!found) fprintf(stderr, "cannot load %s: %s\n", what, dlerror()), exit(2);
    return found;
}

static uint64_t *load(const char *path) {
    FILE *file = need(fopen(path, "rb"), path);
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    rewind(file);
    uint64_t *words = need(aligned_alloc(4096, (size / 4096 + 1) * 4096), "the cases");
    fread(words, 1, size, file);
    return words;
}

static sigjmp_buf before_call;

static void abandon_call(int signal) { siglongjmp(before_call, 1); }

static void catch_traps(void) {
    struct sigaction action = {.sa_handler = abandon_call, .sa_flags = SA_NODEFER};
    const int traps[] = {SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGSEGV};
    for (size_t i = 0; i < sizeof traps / sizeof *traps; i++) sigaction(traps[i], &action, NULL);
}

static int traps_on(Runner *run, const uint64_t *in, uint64_t *out) {
    if (sigsetjmp(before_call, 0)) return 1;
    run(in, out);
    return 0;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "time")) {
        void *library = need(dlopen(argv[2], RTLD_NOW), argv[2]);
        uint64_t *cases = load(argv[4]), out[RECORD] = {0};
        if (!strcmp(argv[1], "try")) catch_traps();
        for (int f = 5; f < argc; f++) {
            Runner *run = need(dlsym(library, argv[f]), argv[f]);
            for (int i = 0; i < atoi(argv[3]); i++, cases += RECORD) {
                out[RECORD - 1] = traps_on(run, cases, out);
                fwrite(out, 8, RECORD, stdout);
            }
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
