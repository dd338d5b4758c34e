/* Stand-in: doubly linked lists that are built, copied, moved from end to end and reversed. */
#include <stdio.h>
#include <stdlib.h>

typedef struct node { struct node *link[2]; int value; } Node;
enum { FRONT, BACK };

static Node *fresh(int value) {
    Node *node = malloc(sizeof *node);
    if (!node)
        exit(2);
    *node = (Node){{node, node}, value};
    return node;
}

/* A list is a ring through one node, whose value is the length. */
static void push(Node *list, int end, Node *node) {
    node->link[end] = list->link[end];
    node->link[!end] = list;
    list->link[end] = list->link[end]->link[!end] = node;
    list->value++;
}

static Node *pop(Node *list, int end) {
    Node *node = list->link[end];
    list->link[end] = node->link[end];
    node->link[end]->link[!end] = list;
    list->value--;
    return node;
}

static void reverse(Node *list) {
    Node *node = list;
    do {
        Node *next = node->link[FRONT];
        node->link[FRONT] = node->link[BACK];
        node = node->link[BACK] = next;
    } while (node != list);
}

static int equal(const Node *one, const Node *other) {
    const Node *a = one, *b = other;
    while (a->value == b->value) {
        a = a->link[FRONT];
        b = b->link[FRONT];
        if (a == one)
            return 1;
    }
    return 0;
}

int main(void) {
    Node *first = fresh(0), *second = fresh(0), *third = fresh(0);
    for (int value = 1; value <= 500; value++)
        push(first, BACK, fresh(value));
    for (Node *node = first->link[FRONT]; node != first; node = node->link[FRONT])
        push(second, BACK, fresh(node->value));
    while (second->value)
        push(third, BACK, pop(second, BACK));
    if (equal(first, third))
        return 1;
    reverse(first);
    printf("%d from %d to %d\n", first->value, first->link[FRONT]->value, first->link[BACK]->value);
    return !equal(first, third);
}
