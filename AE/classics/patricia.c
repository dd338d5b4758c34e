/* Stand-in: a radix tree of network prefixes. Its longest matches are checked against a plain scan. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUTES = 300 };
typedef struct node { uint32_t prefix; int length, route; struct node *child[2]; } Node;

static int shared(uint32_t one, uint32_t other, int most) {
    int length = 0;
    while (length < most && !((one ^ other) << length >> 31))
        length++;
    return length;
}

static int bit(uint32_t address, int at) { return at < 32 && address << at >> 31; }

static Node *fresh(uint32_t prefix, int length) {
    Node *node = malloc(sizeof *node);
    if (!node)
        exit(2);
    *node = (Node){prefix, length, -1, {NULL, NULL}};
    return node;
}

void insert(Node **place, uint32_t prefix, int length, int route) {
    for (;; place = &(*place)->child[bit(prefix, (*place)->length)]) {
        Node *node = *place ? *place : (*place = fresh(prefix, length));
        int common = shared(prefix, node->prefix, length < node->length ? length : node->length);
        if (common < node->length) {
            *place = fresh(prefix, common);
            (*place)->child[bit(node->prefix, common)] = node;
        }
        if (common == length) {
            (*place)->route = route;
            return;
        }
    }
}

int look_up(const Node *node, uint32_t address) {
    int route = -1;
    while (node && shared(address, node->prefix, node->length) == node->length) {
        route = node->route < 0 ? route : node->route;
        node = node->child[bit(address, node->length)];
    }
    return route;
}

int main(void) {
    uint32_t state = 13, prefixes[ROUTES];
    int lengths[ROUTES], matched = 0;
    Node *root = NULL;
    for (int route = 0; route < ROUTES; route++) {
        prefixes[route] = state = state * 1664525 + 1013904223;
        insert(&root, state, lengths[route] = 6 + route % 27, route);
    }
    for (int query = 0; query < 2000; query++) {
        uint32_t address = prefixes[query % ROUTES] ^ (state = state * 1664525 + 1013904223) >> query % 31;
        int best = -1;
        for (int route = 0; route < ROUTES; route++)
            if (shared(address, prefixes[route], 32) >= lengths[route] && (best < 0 || lengths[route] >= lengths[best]))
                best = route;
        if (look_up(root, address) != best)
            return 1;
        matched += best >= 0;
    }
    printf("%d matched\n", matched);
    return 0;
}
