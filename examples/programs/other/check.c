/* The calculator's test: every number that it spells, it must read back. */
#include <stdio.h>
#include <string.h>

#include "calc.h"

int main(void) {
    int errors, failures = evaluate("2 * (0x10 - 0b11) % 7 + -1", &errors) != 4 || errors;
    long sum = 0;
    for (long number = -60000; number < 60000; number++) {
        char text[80] = "1 + 3 * ";
        spell(number, 10, text + strlen(text), 70);
        long value = evaluate(text, &errors);
        failures += errors || value != 1 + 3 * number;
        sum += value;
    }
    evaluate("1 / (2 - 2)", &errors);
    printf("%ld, with %d failures\n", sum, failures += !errors);
    return failures != 0;
}
