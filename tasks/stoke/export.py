"""From a search's finalists to a result: prove them, race them on the processor, and time the winner afresh."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from supersonic.protocol import Artifact, Exported, Measurement
from supersonic_tasks.common import timing
from supersonic_tasks.common.limited import Failed
from supersonic_tasks.stoke import header
from supersonic_tasks.stoke.compilers import Compilers
from supersonic_tasks.stoke.graph import Graph, Interface, Port
from supersonic_tasks.stoke.kernel import Kernel
from supersonic_tasks.stoke.lowering import Code
from supersonic_tasks.stoke.native import Timings, Variant
from supersonic_tasks.stoke.plan import SEARCH_SECONDS
from supersonic_tasks.stoke.registers import ARGUMENTS

LAYOUT_NOISE = {"latency": 0.03, "throughput": 0.1, "call": 0.1}
"""The least half-width of an interval."""


class Exporter:
    def __init__(self, kernel: Kernel, compilers: Compilers, settings: Mapping[str, str]) -> None:
        self._kernel, self._compilers, self._settings = kernel, compilers, settings
        self._objective, self._stem = settings["objective"], header.identifier(kernel.source)

    def baseline(self) -> Exported:
        baselines = self._kernel.source.baselines
        timings = dict(zip(baselines, self._time(list(baselines.values())), strict=True))
        faster = min(timings, key=lambda name: self._cycles(timings[name]))
        artifacts = [Artifact("assembly", f"{self._stem}.s", baselines[faster].text.encode())]
        artifacts += self._header(None)[0] if self._kernel.source.excerpt else []
        measurement = Measurement(self._cycles(timings[faster]))
        return Exported(
            measurement, "tested", tuple(artifacts), (), measurement, _figures(timings, timings[faster], faster)
        )

    def best(self, finalists: Sequence[Graph]) -> Exported:
        kernel, baselines = self._kernel, self._kernel.source.baselines
        rewrites = {graph: kernel.rewrite(graph) for graph in finalists if graph != kernel.targets[0]}
        failures = {graph: kernel.tried(each.variant) for graph, each in rewrites.items()}
        sound = [graph for graph, failure in failures.items() if not failure]
        raced = dict(zip(sound, self._time([rewrites[graph].variant for graph in sound]), strict=True)) if sound else {}
        # The estimate orders those that the clock cannot tell apart.
        least = min(map(self._cycles, raced.values()), default=0) * (1 + LAYOUT_NOISE[self._objective])
        for graph in sorted(sound, key=lambda each: max(self._cycles(raced[each]), least)):
            with timing.working():
                verdict = kernel.judged(graph, SEARCH_SECONDS)
                if verdict.answer == "unknown":
                    verdict = kernel.judged(graph, int(self._settings["proof-seconds"]))
            if verdict.answer != "sat":
                break
        else:
            raise next(filter(None, failures.values()), Failed("wrong-output", "no finalist is left unrefuted"))
        rewrite = rewrites[graph]
        *theirs, ours = self._time([*baselines.values(), rewrite.variant])
        timings = dict(zip(baselines, theirs, strict=True))
        faster = min(timings, key=lambda name: self._cycles(timings[name]))
        before, after = (getattr(each, self._objective) for each in (timings[faster], ours))
        compared = timing.compare(before, after, LAYOUT_NOISE[self._objective])
        headers, remark = self._header(rewrite.code)
        artifacts = (
            Artifact("assembly", f"{self._stem}.s", rewrite.variant.text.encode()),
            *headers,
            Artifact("proof", f"{self._stem}.smt2", verdict.artifact().encode()),
        )
        proved = verdict.answer == "unsat"
        doubt = "" if proved else "not proved: the solver ran out of time (see --proof-seconds)"
        return Exported(
            Measurement(compared.value, message="; ".join(filter(None, (doubt, remark)))),
            "proved" if proved else "tested",
            artifacts,
            compared.interval,
            Measurement(compared.baseline),
            _figures(timings, ours, faster),
            changes=rewrite.code.lines,
        )

    def _time(self, variants: Sequence[Variant]) -> list[Timings]:
        return self._kernel.native.time(variants, self._kernel.interface, *self._kernel.agreed())

    def _cycles(self, timings: Timings) -> float:
        return statistics.geometric_mean(getattr(timings, self._objective))

    def _header(self, code: Code | None) -> tuple[list[Artifact], str]:
        """The header, once each compiler has built a caller with it that gives the right results."""
        kernel, source = self._kernel, self._kernel.source
        inputs, (result, *others) = source.interface.inputs, source.interface.outputs
        arguments = [f"{'!!(uint8_t)' * (port.width == 1)}in{number}" for number, port in enumerate(inputs)]
        arguments += [f"&out{number}" for number in range(len(others))]
        caller = "".join(f"static uint{port.width}_t out{number};\n" for number, port in enumerate(others))
        parameters = ", ".join(f"uint64_t in{number}" for number in range(len(inputs)))
        call = f"{self._stem}({', '.join(arguments)})"
        for number, value in enumerate([call, *(f"({call}, out{n})" for n in range(len(others)))]):
            caller += f"uint64_t supersonic_caller{number}({parameters}) {{ return {value}; }}\n"
        plain = Interface(tuple(Port(each, 64) for each in ARGUMENTS[: len(inputs)]), (Port("rax", result.width),))
        calls = [(f"supersonic_caller{number}", plain, kernel.goal().cases) for number in range(1 + len(others))]
        try:
            content = header.write(source, code, self._settings["assume"])
            for compiler in self._compilers.commands:
                text = self._compilers.assembly(compiler, content + caller.encode(), "the header", source.folder)
                if code:
                    kernel.compare(np.vstack(kernel.native.run(text, calls)))
        except (ValueError, Failed) as error:
            return [], f"no header: {error}"
        return [Artifact("header", f"{self._stem}_inline.h", content)], ""


def _figures(baselines: Mapping[str, Timings], ours: Timings, faster: str) -> dict[str, float]:
    figures: dict[str, float] = {}
    for kind in LAYOUT_NOISE:
        cycles = {name: statistics.geometric_mean(getattr(each, kind)) for name, each in baselines.items()}
        figures |= {f"{name} {kind}": value for name, value in cycles.items()}
        figures[kind] = statistics.geometric_mean(getattr(ours, kind))
        figures[f"{kind} ratio"] = cycles[faster] / figures[kind]
    return figures
