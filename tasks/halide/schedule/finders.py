"""Lets an exported schedule find its Funcs by name.

Halide makes a name unique with a number that depends on what else the process has defined, as in `sum$3`, or `f12` for
a Func without a name. So Funcs are found by the rest, their stem, and those of one stem by the order of their numbers.
"""

import json
import re
from collections.abc import Iterable

from supersonic_tasks.halide.pipeline.analysis import Func

_PATTERN = r"^(?:(f)(\d+)|(.*?)(?:\$(\d+))?)$"
_CHANGED = "this schedule was tuned for another pipeline: tune it again. These Funcs differ:"

_PYTHON = '''def find_funcs(pipeline):
    """Return the Funcs by name. Those that differ only in Halide's numbering share one, in that order."""
    tuned = {{  # For each Func, its number of dimensions and of updates.
{tuned}
    }}
    numbered = []
    while True:
        try:
            func = pipeline.get_func(len(numbered))
        except hl.HalideError:
            break
        found = re.match(r"{pattern}", func.name())
        numbered.append((found[1] or found[3], int(found[2] or found[4] or -1), func))
    funcs, shapes = {{}}, {{}}
    for name, _, func in sorted(numbered, key=lambda each: each[:2]):
        funcs.setdefault(name, []).append(func)
        shapes.setdefault(name, []).append([func.dimensions(), func.num_update_definitions()])
    if changed := sorted(name for name in {{*tuned, *shapes}} if tuned.get(name) != shapes.get(name)):
        raise ValueError("{changed} " + ", ".join(changed))
    return funcs
'''
_CPP = """// Returns the Funcs by name. Those that differ only in Halide's numbering share one, in that order.
auto find_funcs = [](const Halide::Pipeline &pipeline) {{
    // For each Func, its number of dimensions and of updates.
    std::map<std::string, std::vector<std::pair<int, int>>> shapes, tuned = {{
{tuned}
    }};
    std::vector<Halide::Internal::Function> outputs;
    for (const auto &each : pipeline.outputs()) outputs.push_back(each.function());
    std::map<std::pair<std::string, long>, Halide::Func> numbered;
    for (const auto &[name, function] : Halide::Internal::build_environment(outputs)) {{
        const size_t digits = name.find_last_not_of("0123456789") + 1;
        std::pair<std::string, long> key{{name, -1}};
        if (digits && digits < name.size() && (name[digits - 1] == '$' || name.substr(0, digits) == "f"))
            key = {{name.substr(0, digits - (name[digits - 1] == '$')), std::stol(name.substr(digits))}};
        numbered.emplace(key, function);
    }}
    std::map<std::string, std::vector<Halide::Func>> funcs;
    for (const auto &[key, func] : numbered) {{
        funcs[key.first].push_back(func);
        shapes[key.first].emplace_back(func.dimensions(), func.num_update_definitions());
        tuned[key.first];
    }}
    std::string changed;
    for (const auto &[name, shape] : tuned)
        if (shapes[name] != shape) changed += " " + name;
    if (!changed.empty()) throw std::runtime_error("{changed}" + changed);
    return funcs;
}};
"""
_PYTHON_PARAMETER = '''

def find_parameter(pipeline, name):
    """Return a scalar input, or a number of an input buffer such as `photo.extent.0`, as an Expr."""
    inputs, (owner, *field) = hl.serialize_pipeline(pipeline, get_params=True)[1], name.split(".")
    found, holder = inputs[owner], hl.Func()
    if field:
        holder[()] = getattr(hl.ImageParam(found.type(), found.dimensions(), owner).dim(int(field[1])), field[0])()
    else:
        holder[()] = hl.Param(found.type(), owner)
    # Only deserialising makes an Expr refer to the pipeline's own input.
    return hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(holder)), inputs).outputs()[0].value()
'''
_CPP_PARAMETER = """// Returns a scalar input, or a number of an input buffer such as `photo.extent.0`.
auto find_parameter = [](const Halide::Pipeline &pipeline, const std::string &name) {
    std::vector<uint8_t> content;
    std::map<std::string, Halide::Parameter> inputs;
    Halide::serialize_pipeline(pipeline, content, inputs);
    const auto &found = inputs.at(name.substr(0, name.find('.')));
    return Halide::Internal::Variable::make(found.is_buffer() ? Halide::Int(32) : found.type(), name, found);
};
"""


def stem(name: str) -> str:
    return _parts(name)[0]


def families(funcs: Iterable[Func]) -> dict[str, list[Func]]:
    """Return the pipeline's own Funcs by their stem, in the order of their numbers."""
    found: dict[str, list[Func]] = {}
    for func in sorted((each for each in funcs if not each.made), key=lambda each: _parts(each.name)):
        found.setdefault(stem(func.name), []).append(func)
    return found


def python_finder(funcs: Iterable[Func], inputs: bool) -> str:
    lines = (f"        {name}: {shapes}," for name, shapes in _shapes(funcs))
    return _PYTHON.format(tuned="\n".join(lines), pattern=_PATTERN, changed=_CHANGED) + _PYTHON_PARAMETER * inputs


def cpp_finder(funcs: Iterable[Func], inputs: bool) -> str:
    lines = (f"        {{{name}, {shapes.replace('[', '{').replace(']', '}')}}}," for name, shapes in _shapes(funcs))
    return _CPP.format(tuned="\n".join(lines), changed=_CHANGED) + _CPP_PARAMETER * inputs


def _parts(name: str) -> tuple[str, int]:
    found = re.match(_PATTERN, name)
    assert found
    return found[1] or found[3], int(found[2] or found[4] or -1)


def _shapes(funcs: Iterable[Func]) -> Iterable[tuple[str, str]]:
    for name, family in families(funcs).items():
        yield json.dumps(name), str([[len(each.arguments), len(each.stages) - 1] for each in family])
