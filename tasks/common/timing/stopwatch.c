/* stopwatch REPORT COMMAND...: runs the command, ends as it did, and writes its nanoseconds and peak kilobytes.
 *
 * Python cannot measure this itself: Linux counts the memory of the process that started a command into its peak.
 */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int count, char **words) {
    if (count < 3) return 2;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    long long began = now();
    pid_t child = fork();
    if (!child) {
        execvp(words[2], words + 2);
        perror(words[2]);
        _exit(127);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) raise(SIGKILL); /* Read as the machine's fault. */
    long long took = now() - began;
    FILE *report = fopen(words[1], "w");
    if (!report || fprintf(report, "%lld %ld\n", took, usage.ru_maxrss) < 0 || fclose(report)) raise(SIGKILL);
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    return WEXITSTATUS(status);
}
