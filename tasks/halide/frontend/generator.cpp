// The main function that a C++ generator is linked with.
//
// usage: generator FILE AUTOSCHEDULER GENERATOR [NAME=VALUE]...
//
// It serialises the pipeline as FILE, with its inputs beside it. With no GENERATOR, it prints the names of all. An
// error goes to standard error.
#include <iostream>

#include "inputs.h"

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
    Pipeline pipeline = generator->build_pipeline();
    std::vector<Parameter> inputs;
    for (const auto &argument : generator->arginfos())
        if (argument.dir == ArgInfoDirection::Input)
            for (const Parameter &input : generator->input_parameter(argument.name)) inputs.push_back(input);
    serialize_pipeline(pipeline, std::string(words[1]));
    return write_inputs(words[1], inputs) ? 0 : 1;
} catch (const Error &error) {
    std::cerr << error.what();
    return 2;
} catch (const std::exception &error) {
    std::cerr << error.what();
    return 2;
}
