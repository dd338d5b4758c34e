// Registers the autoscheduler `SuperSonic`. It has plugin.py schedule a serialised copy of the pipeline, and then gives
// the caller's outputs the definitions of that copy. PYTHON is the path of the interpreter.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inputs.h"

static bool run(std::vector<std::string> words) {
    std::vector<char *> arguments;
    for (auto &each : words) arguments.push_back(each.data());
    arguments.push_back(nullptr);
    pid_t child;
    int status;
    return !posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) &&
           waitpid(child, &status, 0) == child && status == 0;
}

// The outputs keep their own buffers, whose constraints the caller may still change.
static void adopt(const Pipeline &pipeline, const Pipeline &scheduled) {
    static auto &alive = *new std::vector<Pipeline>;  // Funcs refer to each other weakly.
    alive.push_back(scheduled);
    std::vector<Function> copies;
    std::map<FunctionPtr, FunctionPtr> originals;
    for (const Func &output : pipeline.outputs()) {
        copies.push_back(scheduled.outputs()[copies.size()].function());
        originals[copies.back().get_contents()] = output.function().get_contents();
    }
    for (auto &[name, function] : build_environment(copies)) function.substitute_calls(originals);
    for (Function &copy : copies) {
        Function own(originals[copy.get_contents()]);
        own.schedule() = copy.schedule();
        own.definition() = copy.definition();
        own.extern_arguments() = copy.extern_arguments();
        for (size_t at = 0; at < copy.updates().size(); at++) own.update(at) = copy.update(at);
    }
}

static void schedule(const Pipeline &pipeline, const Target &target, const AutoschedulerParams &settings,
                     AutoSchedulerResults *results) {
    TemporaryFile file("supersonic", ".hlpipe");
    const std::string path = file.pathname();
    std::map<std::string, Parameter> parameters;
    serialize_pipeline(pipeline, path, parameters);
    std::vector<Parameter> inputs;
    for (const auto &[name, input] : parameters) inputs.push_back(input);
    const char *module = "supersonic_tasks.halide.autoscheduler.plugin";
    std::vector<std::string> command{PYTHON, "-P", "-m", module, path, target.to_string()};
    for (const auto &[name, value] : settings.extra) command.push_back(name + "=" + value);
    const bool done = write_inputs(path, inputs) && run(command);
    ensure_no_file_exists(path + ".json");
    _halide_user_assert(done) << "SuperSonic made no schedule. It ran " PYTHON ", whose message is above.\n";
    for (const Func &output : pipeline.outputs())
        for (const OutputImageParam &buffer : output.output_buffers()) parameters[buffer.name()] = buffer.parameter();
    adopt(pipeline, deserialize_pipeline(path, parameters));
    const std::vector<char> source = read_entire_file(path + ".h");
    file_unlink(path + ".h");
    results->schedule_source.assign(source.begin(), source.end());
}

static const bool registered = (Pipeline::add_autoscheduler("SuperSonic", schedule), true);
