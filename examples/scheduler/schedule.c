/* A stand-alone scheduler for the machine of scheduler.py, whose heuristic is the exported policy.
 * It reads a block from standard input, and prints the order of its instructions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy.h"

enum { MOST = 40 };
static struct { int latency, memory, result, reads[2], count, readers, height, done; } block[MOST];
static int size, cycle, issued, memory_issued, live, peak;

static int max(int a, int b) { return a > b ? a : b; }

static void read_block(void) {
    char line[80], name[16];
    for (; size < MOST && fgets(line, sizeof line, stdin); size++) {
        block[size].count = sscanf(line, "%15s %d %d", name, &block[size].reads[0], &block[size].reads[1]) - 1;
        block[size].result = strcmp(name, "store") != 0;
        block[size].memory = !strcmp(name, "load") || !block[size].result;
        block[size].latency = !strcmp(name, "load") ? 4 : !strcmp(name, "mul") ? 3 : !strcmp(name, "div") ? 10 : 1;
        block[size].height = block[size].latency;
    }
    for (int i = size - 1; i >= 0; i--)
        for (int k = 0; k < block[i].count; k++) {
            int read = block[i].reads[k];
            block[read].readers++;
            block[read].height = max(block[read].height, block[read].latency + block[i].height);
        }
}

static int is_ready(int i) {
    for (int k = 0; k < block[i].count; k++)
        if (!block[block[i].reads[k]].done) return 0;
    return !block[i].done;
}

static int stall(int i) {
    int cycles = issued == 2 || (memory_issued && block[i].memory);
    for (int k = 0; k < block[i].count; k++) cycles = max(cycles, block[block[i].reads[k]].done - cycle);
    return cycles;
}

static int growth(int i) {
    int values = block[i].result;
    for (int k = 0; k < block[i].count; k++) values -= block[block[i].reads[k]].readers == 1;
    return values;
}

static void issue(int i) {
    int wait = stall(i);
    if (wait) cycle += wait, issued = memory_issued = 0;
    issued++, memory_issued |= block[i].memory, live += growth(i), peak = max(peak, live);
    block[i].done = cycle + block[i].latency;
    for (int k = 0; k < block[i].count; k++) block[block[i].reads[k]].readers--;
    printf("%d ", i);
}

/* Returns the ready instruction that the policy scores highest, or -1 if it would leave the rest as they are. */
static int pick(int left) {
    double state[] = {live, peak, left}, best_score = 0;
    int best = -1, highest = 0, rank = 0;
    for (int i = 0; i < size; i++)
        if (is_ready(i)) highest = max(highest, block[i].height);
    for (int i = 0; i < size; i++) {
        if (!is_ready(i)) continue;
        double features[] = {stall(i), highest - block[i].height, block[i].latency, growth(i), block[i].memory, rank++};
        double rated = score(state, policy_action("issue"), features);
        if (rated > best_score) best = i, best_score = rated;
    }
    return best;
}

int main(void) {
    read_block();
    for (int left = size, next; (next = pick(left)) >= 0; left--) issue(next);
    for (int i = 0; i < size; i++)
        if (!block[i].done) printf("%d ", i);
    putchar('\n');
    return EXIT_SUCCESS;
}
