/* Stand-in: makes, uses and frees many small objects that call their methods through a table. */
#include <stdio.h>
#include <stdlib.h>

typedef struct lamp Lamp;
struct class { size_t size; void (*press)(Lamp *); };
struct lamp { const struct class *class; int lit; };
struct slow_lamp { Lamp lamp; int presses, needed; };

static void press(Lamp *lamp) { lamp->lit = !lamp->lit; }

static void press_slow(Lamp *lamp) {
    struct slow_lamp *slow = (struct slow_lamp *)lamp;
    if (++slow->presses == slow->needed) {
        slow->presses = 0;
        press(lamp);
    }
}

static const struct class plain = {sizeof(Lamp), press}, slow = {sizeof(struct slow_lamp), press_slow};

Lamp *new_lamp(const struct class *class) {
    Lamp *lamp = calloc(1, class->size);
    if (!lamp)
        exit(2);
    lamp->class = class;
    return lamp;
}

Lamp *new_slow_lamp(int needed) {
    Lamp *lamp = new_lamp(&slow);
    ((struct slow_lamp *)lamp)->needed = needed;
    return lamp;
}

int main(void) {
    int lit = 0;
    for (int made = 0; made < 5000; made++) {
        int needed = 1 + made % 4, presses = made % 13;
        Lamp *lamp = needed > 1 ? new_slow_lamp(needed) : new_lamp(&plain);
        for (int done = 0; done < presses; done++)
            lamp->class->press(lamp);
        if (lamp->lit != presses / needed % 2)
            return 1;
        lit += lamp->lit;
        free(lamp);
    }
    printf("%d lit\n", lit);
    return 0;
}
