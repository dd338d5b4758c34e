// The main function that a C++ generator is linked with.
//
// usage: generator FILE AUTOSCHEDULER GENERATOR [NAME=VALUE]...
//
// It serialises the pipeline as FILE, and writes as FILE.json what that format loses: the order, the estimates and the
// constraints of the inputs. With no GENERATOR, it prints the names of all. An error goes to standard error.
#include <fstream>
#include <iostream>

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

int main(int count, char **words) try {
    if (count < 4) {
        for (const auto &name : GeneratorRegistry::enumerate()) std::cout << name << "\n";
        return 0;
    }
    auto generator = GeneratorRegistry::create(words[3], GeneratorContext(get_host_target(), AutoschedulerParams(words[2])));
    for (int at = 4; at < count; at++) {
        std::string setting = words[at];
        generator->set_generatorparam_value(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
    }
    serialize_pipeline(generator->build_pipeline(), std::string(words[1]));
    std::ofstream json(std::string(words[1]) + ".json");
    const char *separator = "";
    json << "[";
    for (const auto &argument : generator->arginfos()) {
        if (argument.dir != ArgInfoDirection::Input) continue;
        for (const Parameter &input : generator->input_parameter(argument.name)) {
            describe(json << separator, input);
            separator = ", ";
        }
    }
    json << "]";
    return json.flush() ? 0 : 1;
} catch (const Error &error) {
    std::cerr << error.what();
    return 2;
} catch (const std::exception &error) {
    std::cerr << error.what();
    return 2;
}
