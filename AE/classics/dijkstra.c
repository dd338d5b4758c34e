/* Stand-in: shortest paths with a binary heap. No edge may shorten one, and each must be as long as its steps. */
#include <limits.h>
#include <stdio.h>

enum { NODES = 50 };
struct item { int node, distance; };
static struct item heap[NODES * NODES];
static int waiting, weight[NODES][NODES], distance[NODES], previous[NODES];

static void push(struct item item) {
    int at = waiting++;
    for (; at && heap[(at - 1) / 2].distance > item.distance; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

static struct item pop(void) {
    struct item top = heap[0], last = heap[--waiting];
    int at = 0;
    for (int child; (child = 2 * at + 1) < waiting; at = child) {
        child += child + 1 < waiting && heap[child + 1].distance < heap[child].distance;
        if (last.distance <= heap[child].distance)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

void search(int source) {
    for (int node = 0; node < NODES; node++) {
        distance[node] = node == source ? 0 : INT_MAX;
        previous[node] = -1;
    }
    for (push((struct item){source, 0}); waiting;) {
        struct item item = pop();
        for (int next = 0; next < NODES && item.distance == distance[item.node]; next++)
            if (item.distance + weight[item.node][next] < distance[next]) {
                previous[next] = item.node;
                push((struct item){next, distance[next] = item.distance + weight[item.node][next]});
            }
    }
}

static int print_path(int node) {
    int length = previous[node] < 0 ? 0 : print_path(previous[node]) + weight[previous[node]][node];
    printf("%d ", node);
    return length;
}

int main(void) {
    unsigned state = 9;
    for (int edge = 0; edge < NODES * NODES; edge++)
        weight[edge / NODES][edge % NODES] = 1 + (int)((state = state * 1664525 + 1013904223) >> 24);
    for (int source = 0; source < NODES; source += 5) {
        int goal = NODES - 1 - source;
        search(source);
        for (int edge = 0; edge < NODES * NODES; edge++)
            if (distance[edge / NODES] + weight[edge / NODES][edge % NODES] < distance[edge % NODES])
                return 1;
        if (print_path(goal) != distance[goal])
            return 1;
        printf("costs %d\n", distance[goal]);
    }
    return 0;
}
