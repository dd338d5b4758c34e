/* Preloaded into every process of a user's build. If the process is a compiler driver, this replaces it by
 * intercept.py. So a build is followed however it names its compiler: by $CC, on PATH, or by a full path. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char DRIVERS[] = "?(*-)@(cc|c++|gcc|g++|clang|clang++)?(-+([0-9.]))";

__attribute__((constructor)) static void intercept(int argc, char **argv) {
    char *python = getenv("SUPERSONIC_INTERCEPT");
    char *file = (char *)getauxval(AT_EXECFN);
    if (!python || !file) return;
    const char *slash = strrchr(file, '/');
    if (fnmatch(DRIVERS, slash ? slash + 1 : file, FNM_EXTMATCH)) return;
    /* A script runs as its interpreter, with one argument more. The compiler that it calls is intercepted instead. */
    char magic[2] = {0};
    FILE *stream = fopen(file, "rb");
    if (!stream || fread(magic, 1, 2, stream) != 2 || fclose(stream) || magic[0] == '#') return;

    char **words = calloc(argc + 5, sizeof *words);
    if (!words) _exit(126);
    words[0] = python;
    words[1] = "-P";
    words[2] = "-m";
    words[3] = "supersonic_tasks.llvm.linked.intercept";
    words[4] = file;
    memcpy(words + 5, argv + 1, (argc - 1) * sizeof *words);
    execv(python, words);
    perror(python);
    _exit(126);
}
