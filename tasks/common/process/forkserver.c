/* Preloaded into a dynamically linked tool, this stops it just before main() and runs main() in a
 * forked child for each request. Loading and relocating LLVM is paid once, and every run is still
 * the stock tool with fresh global state.
 *
 * The server greets with "warm".
 * Request on stdin: a 32-bit length, then NUL-terminated strings: CPU seconds, wall seconds, bytes
 * of address space, working directory, file for stdout and stderr, and the argument vector.
 * Reply on stdout: the 32-bit wait status. The server ends when stdin closes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CPU, WALL, MEMORY, DIRECTORY, LOG, ARGV, SETUP_FAILED = 125 };

typedef int (*main_function)(int, char **, char **);
typedef int (*start_function)(main_function, int, char **, void *, void *, void *, void *);

static main_function tool_main;

static void receive(void *into, size_t size) {
  for (char *at = into; size;) {
    ssize_t got = read(0, at, size);
    if (got <= 0) _exit(0);
    at += got;
    size -= got;
  }
}

static void limit(int resource, rlim_t soft, rlim_t hard) {
  struct rlimit value = {soft, hard};
  setrlimit(resource, &value);
}

static int run(char **field, int count) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  limit(RLIMIT_CORE, 0, 0);
  limit(RLIMIT_CPU, atol(field[CPU]), atol(field[CPU]) + 5);
  limit(RLIMIT_AS, atoll(field[MEMORY]), atoll(field[MEMORY]));
  alarm(atoi(field[WALL]));
  int nothing = open("/dev/null", O_RDONLY);
  int log = open(field[LOG], O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (nothing < 0 || log < 0 || chdir(field[DIRECTORY])) _exit(SETUP_FAILED);
  dup2(nothing, 0);
  dup2(log, 1);
  dup2(log, 2);
  return tool_main(count - ARGV, field + ARGV, environ);
}

static int serve(int argc, char **argv, char **envp) {
  unsetenv("LD_PRELOAD");
  if (write(1, "warm", 4) != 4) _exit(0);
  for (;;) {
    uint32_t size;
    receive(&size, sizeof size);
    char *text = malloc(size);
    receive(text, size);
    int count = 0;
    for (char *at = text; at < text + size; at += strlen(at) + 1) count++;
    char **field = calloc(count + 1, sizeof *field);
    count = 0;
    for (char *at = text; at < text + size; at += strlen(at) + 1) field[count++] = at;

    pid_t child = fork();
    if (child == 0) return run(field, count);
    int32_t status;
    if (child < 0 || waitpid(child, &status, 0) < 0) _exit(1);
    if (write(1, &status, sizeof status) != sizeof status) _exit(0);
    free(field);
    free(text);
  }
}

int __libc_start_main(main_function main, int argc, char **argv, void *init, void *fini,
                      void *loader_fini, void *stack_end) {
  tool_main = main;
  start_function start = (start_function)dlsym(RTLD_NEXT, "__libc_start_main");
  return start(serve, argc, argv, init, fini, loader_fini, stack_end);
}
