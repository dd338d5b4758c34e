/* Preloaded into every process of a user's build. A compiler driver, an archiver, cp or mv writes its folder, file,
 * arguments and environment to a file in $SUPERSONIC_COMMANDS, and goes on. What it starts is not recorded. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

static const char TOOLS[] = "?(*-)@(cc|c++|gcc|g++|clang|clang++|ar|ranlib|cp|mv)?(-+([0-9.]))";

__attribute__((constructor)) static void record(int count, char **words) {
    char *folder = getenv("SUPERSONIC_COMMANDS"), *file = (char *)getauxval(AT_EXECFN), *name;
    if (!folder || !file || fnmatch(TOOLS, basename(file), FNM_EXTMATCH)) return;
    /* A script or a link to ccache runs as another program. The compiler that it calls is recorded instead. */
    char *self = realpath("/proc/self/exe", NULL);
    if (!self || fnmatch(TOOLS, basename(self), FNM_EXTMATCH)) return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (asprintf(&name, "%s/%020lld-%d", folder, now.tv_sec * 1000000000LL + now.tv_nsec, getpid()) < 0) return;
    unsetenv("SUPERSONIC_COMMANDS");
    FILE *out = fopen(name, "w");
    if (!out) return;
    fprintf(out, "%d%c%s%c%s%c", count, 0, getcwd(NULL, 0), 0, file, 0);
    for (int at = 1; at < count; at++) fprintf(out, "%s%c", words[at], 0);
    for (char **each = environ; *each; each++) fprintf(out, "%s%c", *each, 0);
    fclose(out);
}
