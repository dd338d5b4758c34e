/* Stand-in: a double-ended queue in a ring that grows, put through copies, moves and a reversal. */
#include <stdio.h>
#include <stdlib.h>

typedef struct { int *items; unsigned room, head, length; } Deque;

static int *at(const Deque *deque, unsigned index) { return &deque->items[(deque->head + index) % deque->room]; }

static void make_room(Deque *deque) {
    if (deque->length < deque->room)
        return;
    unsigned room = 2 * deque->room + 4;
    int *items = malloc(room * sizeof *items);
    if (!items)
        exit(2);
    for (unsigned index = 0; index < deque->length; index++)
        items[index] = *at(deque, index);
    free(deque->items);
    *deque = (Deque){items, room, 0, deque->length};
}

static void push_back(Deque *deque, int item) {
    make_room(deque);
    *at(deque, deque->length++) = item;
}

static void push_front(Deque *deque, int item) {
    make_room(deque);
    deque->head += deque->room - 1;
    deque->length++;
    *at(deque, 0) = item;
}

static int pop_back(Deque *deque) { return *at(deque, --deque->length); }

static int pop_front(Deque *deque) {
    int item = *at(deque, 0);
    deque->head++;
    deque->length--;
    return item;
}

int main(void) {
    Deque up = {0}, copy = {0}, down = {0};
    long sum = 0;
    for (int item = 1; item <= 1000; item++)
        push_back(&up, item);
    for (unsigned index = 0; index < up.length; index++)
        push_back(&copy, *at(&up, index));
    while (copy.length)
        push_front(&down, pop_front(&copy));
    while (up.length) {
        int item = pop_back(&up);
        if (item != pop_front(&down))
            return 1;
        sum += item;
    }
    printf("%ld\n", sum);
    return sum != 500500 || down.length;
}
