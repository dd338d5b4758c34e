"""Lists the edits of an objective's table that the installed LLVM accepts."""

import json
import pkgutil
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput, SuperSonicError
from supersonic_tasks.common.builds.toolchain import Toolchain, find
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.edit import PLACES, UNDO, Edit

TABLES = {"size": "actions.toml", "speed": "speed.toml"}
WITHDRAWN = "withdrawn.toml"

Supported = dict[str, list[str]]
"""Maps each pass or option to the parameters or values that its help text names."""


def edits(toolchain: Toolchain, objective: str) -> Iterator[Edit]:
    """Yield the edits of the objective's table whose passes and options this toolchain has."""

    def ask(folder: Path) -> None:
        (folder / "offers.json").write_text(json.dumps(_supported(toolchain)))

    return _edits(json.loads((provided(f"built/{toolchain.fingerprint}", ask) / "offers.json").read_text()), objective)


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((pkgutil.get_data(__package__, name) or b"").decode())


def _edits(supported: dict[str, Supported], objective: str) -> Iterator[Edit]:
    table = _table(TABLES[objective])
    passes = supported["passes"]
    for name in table["drop"]:
        if name in passes:
            yield Edit(f"drop:{name}", f"drop:{name}", "drop", name)
    for name, text in table["passes"].items():
        if all(_has_pass(passes, each) for each in pipeline.leaves(pipeline.parse(text))):
            yield Edit(f"append:{name}", "", "append", text)
            for place in PLACES:
                yield Edit(f"insert:{name}@{place}", f"insert:{name}@{place}", "insert", text, place)
    for name, values in table["parameters"].items():
        for value in values:
            if value in passes.get(name, ()):
                knob = f"param:{name}<{value.removeprefix('no-')}>"
                yield Edit(f"param:{name}<{value}>", knob, "param", name, value)
    for kind in ("opt", "codegen"):
        alone = [f"{name}={str(value).lower()}" for name, values in table[kind].items() for value in values]
        for text in (*alone, *table["together"][kind]):
            options = [each.split("=") for each in text.split(",")]
            if all(name in supported[kind] and value in (supported[kind][name] or [value]) for name, value in options):
                yield Edit(f"{kind}:{text}", f"{kind}:{options[0][0]}", kind, text)


def withdrawn(offered: Iterable[Edit]) -> dict[str, str]:
    """Map each action that an earlier release offered, and this one does not, to the reason."""
    knobs, found = {each.knob for each in offered}, {}
    for group in _table(WITHDRAWN)["withdrawn"]:
        inserted = [f"insert:{name}@{place}" for name in group.get("passes", ()) for place in PLACES]
        for name in (*inserted, *group.get("edits", ())):
            found[name] = group["why"]
            if (knob := name.replace("<no-", "<").partition("=")[0]) not in knobs:
                found[UNDO + knob] = group["why"]
        found |= {f"append:{name}": group["why"] for name in group.get("passes", ())}
    return found


def compiler_info(clang: str) -> dict[str, Any]:
    """Return all that `supersonic-cc` needs to know about a compiler, in a form that it can cache as JSON."""
    try:
        found = find(clang)
        offered = list(_edits(_supported(found), "size"))
    except (SuperSonicError, OSError) as error:
        return {"version": "", "problem": str(error).removeprefix("--clang "), "opt": ""}
    return {
        "version": found.version,
        "problem": "",
        "opt": found.opt,
        "objdump": found.objdump,
        "edits": {each.name: each for each in offered},
        "withdrawn": withdrawn(offered),
    }


def _has_pass(passes: Supported, wanted: pipeline.Pass) -> bool:
    parameters = filter(None, (wanted.parameters or "").split(";"))
    return wanted.name in passes and all(each in passes[wanted.name] for each in parameters)


def _supported(toolchain: Toolchain) -> dict[str, Supported]:
    """Ask the toolchain for its passes, its `opt` options and its code generator's options."""

    def printed(*command: str) -> str:
        done = execution.run(command, Limits(60))
        if done.outcome() != "ok":
            raise BadInput(f"{command[0]} cannot list its passes and options: {done.message}")
        return done.stdout.decode(errors="replace")

    passes: Supported = {}
    for name, parameters in re.findall(r"^  ([\w-]+)(?:<(.*)>)?$", printed(toolchain.opt, "--print-passes"), re.M):
        passes.setdefault(name, []).extend(parameters.split(";"))
    hidden = "--help-list-hidden"
    return {
        "passes": passes,
        "opt": _options(printed(toolchain.opt, hidden)),
        "codegen": _options(printed(toolchain.clang, "-mllvm", hidden, "-fsyntax-only", "-xc", "-")),
    }


def _options(text: str) -> Supported:
    blocks = re.findall(r"^  --?([\w-]+).*\n((?: {4}.*\n)*)", text, re.M)
    return {name: re.findall(r"^ +=([\w-]+)", block, re.M) for name, block in blocks}
