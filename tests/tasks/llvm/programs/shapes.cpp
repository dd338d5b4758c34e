// Throws through frames with and without handlers, and has data that every version of a function must share.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

static int calls;
static thread_local int depth;

struct Shape {
    virtual ~Shape() { calls++; }
    virtual int area() const = 0;
};
struct Square : Shape {
    int side;
    explicit Square(int side) : side(side) {}
    int area() const override {
        if (side < 0) throw std::range_error("side " + std::to_string(side));
        return side * side;
    }
};

#define LEVEL(name, next, k)                                                    \
    __attribute__((noinline)) static int name(const Shape &shape, int a, int b) { \
        depth++;                                                                \
        int found = next(shape, a * k + b, b - k);                              \
        return found * a + b * depth;                                           \
    }
__attribute__((noinline)) static int innermost(const Shape &shape, int a, int b) { return shape.area() + (a ^ b); }
LEVEL(third, innermost, 3)
LEVEL(second, third, 5)
LEVEL(first, second, 7)

static const char *word(int number) {
    switch (number % 7) {
    case 0: return "none";
    case 1: return "one";
    case 2: return "two";
    case 3: return "three";
    case 4: return "four";
    case 5: return "five";
    default: return "many";
    }
}

static int interpret(const char *code) {
    static void *const steps[] = {&&stop, &&add, &&twice};
    int value = 1;
    goto *steps[*code++ - '0'];
add:
    value += 3;
    goto *steps[*code++ - '0'];
twice:
    value *= 2;
    goto *steps[*code++ - '0'];
stop:
    return value;
}

int main(int count, char **) {
    std::map<std::string, std::vector<int>> seen;
    for (int side = 3; side > -3; side -= count) {
        try {
            seen[word(side + 7)].push_back(first(Square(side), side, count));
        } catch (const std::exception &error) {
            std::printf("%s after %d, at depth %d\n", error.what(), calls, depth);
        }
    }
    for (auto &[name, values] : seen) std::printf("%s %d\n", name.c_str(), values.empty() ? -1 : values[0]);
    std::printf("%d\n", interpret(count == 1 ? "12120" : "0"));
}
