/* Stand-in: greets, and checks that all of the greeting was written. */
#include <stdio.h>

int main(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "world";
    return printf("hello, %s\n", name) < 8 || fflush(stdout);
}
