/* Loops, a switch, recursion, floating point and a function pointer, with all results printed. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { int key; struct node *left, *right; };

static struct node *insert(struct node *at, int key) {
  if (!at) {
    at = calloc(1, sizeof *at);
    at->key = key;
  } else if (key < at->key) at->left = insert(at->left, key);
  else if (key > at->key) at->right = insert(at->right, key);
  return at;
}

unsigned fold(const struct node *at, unsigned (*mix)(unsigned, int), unsigned sum) {
  return at ? fold(at->right, mix, mix(fold(at->left, mix, sum), at->key)) : sum;
}

static unsigned mix(unsigned sum, int key) {
  switch (key % 7) {
  case 0: return sum * 31 + key;
  case 1: return sum ^ key << 3;
  case 2: return sum - key;
  case 3: return sum >> 1 | sum << 31;
  case 5: return ~sum;
  default: return sum + 9;
  }
}

double spread(const int *values, int count) {
  double mean = 0, squares = 0;
  for (int i = 0; i < count; i++) mean += (double)values[i] / count;
  for (int i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
  return sqrt(squares / count);
}

int main(void) {
  int values[200];
  unsigned seed = 7;
  struct node *root = 0;
  char text[64];
  for (int i = 0; i < 200; i++) root = insert(root, values[i] = (seed = seed * 1103515245 + 12345) >> 22);
  snprintf(text, sizeof text, "%u %.9f", fold(root, mix, 1), spread(values, 200));
  printf("%s %zu\n", text, strlen(text));
  return 3;
}
