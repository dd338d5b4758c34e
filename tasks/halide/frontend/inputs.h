// Writes what a serialised pipeline loses: the order, the estimates and the constraints of its inputs.
#include <fstream>

#include "Halide.h"

using namespace Halide;
using namespace Halide::Internal;

static std::string number(const Expr &expression) {
    std::ostringstream text;
    text.precision(17);
    Expr simple = expression.defined() ? simplify(expression) : expression;
    if (auto *whole = simple.as<IntImm>()) text << whole->value;
    else if (auto *natural = simple.as<UIntImm>()) text << natural->value;
    else if (auto *real = simple.as<FloatImm>(); real && std::isfinite(real->value)) text << real->value;
    else text << "null";
    return text.str();
}

static void describe(std::ostream &json, const Parameter &input) {
    json << "{\"name\": \"" << input.name() << "\", ";
    if (!input.is_buffer()) {
        json << "\"values\": [" << number(input.estimate()) << ", " << number(input.default_value()) << "]}";
        return;
    }
    json << "\"dimensions\": [";
    for (int d = 0; d < input.dimensions(); d++) {
        json << (d ? ", [" : "[") << number(input.min_constraint(d)) << ", " << number(input.extent_constraint(d)) << ", "
             << number(input.stride_constraint(d)) << ", " << number(input.min_constraint_estimate(d)) << ", "
             << number(input.extent_constraint_estimate(d)) << "]";
    }
    json << "]}";
}

// They go to FILE.json. Returns whether that worked.
static bool write_inputs(const std::string &file, const std::vector<Parameter> &inputs) {
    std::ofstream json(file + ".json");
    json << "[";
    for (const Parameter &input : inputs) describe(json << (&input == inputs.data() ? "" : ", "), input);
    return bool((json << "]").flush());
}
