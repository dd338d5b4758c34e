// Throws through frames with destructors, so it prints the same only if the unwind tables are right.
#include <cstdio>
#include <stdexcept>
#include <vector>

struct Guard {
  int depth;
  ~Guard() { std::printf("left %d\n", depth); }
};

int descend(std::vector<int> &seen, int depth) {
  Guard guard{depth};
  seen.push_back(depth * depth);
  if (depth == 5) throw std::runtime_error("deep");
  return descend(seen, depth + 1) + seen[depth];
}

int main() {
  std::vector<int> seen;
  try {
    descend(seen, 0);
  } catch (const std::exception &error) {
    for (int value : seen) std::printf("%s %d\n", error.what(), value);
  }
}
