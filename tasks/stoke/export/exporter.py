"""Turns a search's finalists into a result: times them, proves the fastest, and times that one again."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from supersonic.protocol import Artifact, BadInput, Exported, Measurement
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing import estimates
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.export import header, patch_check, patches, versions
from supersonic_tasks.stoke.export.header_check import HeaderCheck
from supersonic_tasks.stoke.export.versions import LAYOUT_NOISE, NOISE, Timed, Version, cycles, fastest, losses
from supersonic_tasks.stoke.frontend.computation import Form, excluding
from supersonic_tasks.stoke.frontend.definition import Insertion
from supersonic_tasks.stoke.measure.loops import body
from supersonic_tasks.stoke.measure.native import Variant, differing
from supersonic_tasks.stoke.proof import solver
from supersonic_tasks.stoke.proof.solver import Verdict
from supersonic_tasks.stoke.search.agreement import require_one_meaning
from supersonic_tasks.stoke.search.kernel import Kernel, Rewrite
from supersonic_tasks.stoke.search.plan import SEARCH_SECONDS
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Graph
from supersonic_tasks.stoke.x86.lifter import does_nothing, returns

TRIES = 3
"""At most this many finalists are proved and compared with the original."""


class Exporter:
    """Makes the artifacts and the final timings for one kernel."""

    def __init__(self, kernel: Kernel, compilers: Compilers, settings: Mapping[str, str]) -> None:
        self._kernel, self._compilers = kernel, compilers
        self._assumption, self._proof_seconds = settings["assume"], int(settings["proof-seconds"])
        self._objective, self._stem = settings["objective"], header.identifier(kernel.source)
        self._kept = tuple(LAYOUT_NOISE) if self._objective == "both" else ()
        """The timings in which a result may not be slower."""
        self.chosen: Graph | None = None
        self.insertions: Sequence[Insertion] = ()
        """After `best`, these are the rewrite, and for a routine the changes to its file."""

    def baseline(self) -> Exported:
        """Export the faster baseline."""
        (timed,) = self._time([self._baselines])
        faster, artifacts, remarks = fastest(timed, self._objective), [], []
        if self._kernel.source.frame:
            assemblies, assembly_remark = self._baseline_assembly(faster)
            headers, header_remark = self._header(None) if self._kernel.source.excerpt else ([], "")
            artifacts, remarks = [*assemblies, *headers], [assembly_remark, header_remark]
        measurement = Measurement(cycles(timed[faster], self._objective), message="; ".join(filter(None, remarks)))
        return Exported(measurement, "tested", tuple(artifacts), (), measurement, _figures(timed, timed))

    def best(self, finalists: Sequence[Graph]) -> Exported:
        """Export the fastest finalist that is proved, and loses nowhere that it may not. Or raise `Failed`."""
        failure = Failed("wrong-output", "no finalist is left unrefuted")
        graphs = self._by_speed(finalists)[:TRIES]
        with locks.working():
            require_one_meaning(self._kernel, self._proof_seconds)
        for graph in graphs:
            with locks.working():
                verdict = self._kernel.solver_verdict(graph, SEARCH_SECONDS)
                if verdict.answer == "unknown":
                    verdict = self._kernel.solver_verdict(graph, self._proof_seconds)
            try:
                if verdict.answer != "sat":
                    _require_decided(verdict)
                    exported, self.chosen = self._exported(self._kernel.rewrite(graph), verdict), graph
                    return exported
            except Failed as failed:
                failure = failed
        raise failure

    @functools.cached_property
    def _baselines(self) -> Mapping[str, Variant]:
        source = self._kernel.source
        try:
            with locks.working():
                arrays = {name: each.array() for name, each in source.originals.items()}
        except BadInput as error:
            raise Failed("invalid", f"it cannot be timed in a loop: {error}") from None
        return {name: replace(each, array=arrays.get(name, "")) for name, each in source.baselines.items()}

    def _by_speed(self, finalists: Sequence[Graph]) -> list[Graph]:
        """Order the finalists that pass on the processor. Those within the noise of the fastest keep their order."""
        kernel = self._kernel
        variants = {graph: kernel.rewrite(graph).variant for graph in finalists if graph != kernel.targets[0]}
        failures = {graph: kernel.native_failure(each) for graph, each in variants.items()}
        if not (passing := [graph for graph, failure in failures.items() if not failure]):
            raise next(filter(None, failures.values()), Failed("invalid", "no rewrite was found"))
        (timed,) = self._time([{str(number): variants[graph] for number, graph in enumerate(passing)}])
        speeds = dict(zip(passing, (cycles(each, self._objective) for each in timed.values()), strict=True))
        tie_limit = min(speeds.values()) * (1 + NOISE[self._objective])
        return sorted(passing, key=lambda each: max(speeds[each], tie_limit))

    def _exported(self, rewrite: Rewrite, verdict: Verdict) -> Exported:
        with locks.working():
            if self._kernel.source.frame:
                rewrite, verdict = self._framed(rewrite, verdict)
        version = self._version(rewrite)
        theirs, ours = self._time([self._baselines, version.variants])
        excluded, exclusion = self._excluded(ours, theirs)
        ours = {name: theirs[name] if name == excluded else each for name, each in ours.items()}
        before, after = (getattr(each[fastest(each, self._objective)], self._objective) for each in (theirs, ours))
        compared = estimates.compare(before, after, NOISE[self._objective])
        artifacts, remark = self._artifacts(rewrite, version.form, excluded)
        return Exported(
            Measurement(compared.value, message="; ".join(filter(None, (exclusion, remark)))),
            "proved",
            (*artifacts, Artifact("proof", f"{self._stem}.smt2", verdict.artifact().encode())),
            compared.interval,
            Measurement(compared.baseline),
            _figures(theirs, ours) | {"portable C": float(version.is_portable)},
            changes=rewrite.code.lines,
        )

    def _excluded(self, ours: Timed, theirs: Timed) -> tuple[str, str]:
        """Return the compiler that must keep the function's own code, and a remark that says why. Or raise `Failed`.

        The exported assembly is the same for both compilers, so a call may not be slower than under either.
        """
        if not (lost := losses(ours, theirs, self._kept)):
            return "", ""
        in_calls = losses(ours, theirs, ["call"])
        compiler, kind = next(iter((in_calls or lost).items()))
        if in_calls or len(lost) == len(theirs):
            raise Failed("invalid", f"it is slower in the timing `{compiler} {kind}`")
        return compiler, f"under {compiler} it keeps its own code, which is faster there in the timing `{kind}`"

    def _version(self, rewrite: Rewrite) -> Version:
        """Choose C wherever the compilers make as good code of it, or it loses under fewer of them."""
        with locks.working():
            assembly = versions.as_assembly(self._kernel, rewrite, self._compilers)
            in_c = versions.as_portable(self._kernel, rewrite, self._compilers)
        if not in_c:
            return assembly
        theirs, of_assembly, of_c = self._time([self._baselines, assembly.variants, in_c.variants])
        lost_in_assembly, lost_in_c = (len(losses(each, theirs, self._kept)) for each in (of_assembly, of_c))
        if lost_in_assembly != lost_in_c:
            return assembly if lost_in_assembly < lost_in_c else in_c
        return assembly if losses(of_c, of_assembly, [self._objective]) else in_c

    def _artifacts(self, rewrite: Rewrite, form: Form, excluded: str) -> tuple[list[Artifact], str]:
        if routine := self._kernel.source.routine:
            with locks.working():
                self.insertions, remark = patch_check.proved_changes(
                    self._kernel, routine, rewrite, excluding(excluded, form), self._compilers, self._proof_seconds
                )
            return [Artifact("patch", "rewrite.patch", patches.patch(self.insertions, routine.includes.root))], remark
        headers, remark = self._header(form, excluded)
        return [Artifact("assembly", f"{self._stem}.s", rewrite.variant.text.encode()), *headers], remark

    def _time(self, groups: Sequence[Mapping[str, Variant]]) -> list[Timed]:
        """Time all the variants together, and return their timings in the same groups."""
        variants = list(dict.fromkeys(each for group in groups for each in group.values()))
        timings = self._kernel.native.time(variants, self._kernel.interface, *self._kernel.agreed_cases())
        return [{name: timings[variants.index(each)] for name, each in group.items()} for group in groups]

    def _framed(self, plain: Rewrite, verdict: Verdict) -> tuple[Rewrite, Verdict]:
        """Add the user's hardening to a rewrite, and return the result with the solver's verdict on it."""
        kernel = self._kernel
        assert kernel.source.frame
        registers = plain.code.registers | {port.register for port in kernel.interface.inputs}
        try:
            text = kernel.source.frame.around(str(plain.code), registers)
            framed = kernel.read_back(plain.code, text)
        except BadInput as error:
            raise Failed("invalid", f"the rewrite cannot be given the function's hardening: {error}") from None
        if framed.graph.pruned() != plain.graph.pruned():
            verdict = solver.solve(kernel.specification.difference(framed.graph), self._proof_seconds)
        if verdict.answer == "sat":
            raise Failed("wrong-output", "the function's hardening changes the rewrite's result")
        _require_decided(verdict)
        if failure := kernel.native_failure(framed.variant):
            raise failure
        return framed, verdict

    def _baseline_assembly(self, name: str) -> tuple[list[Artifact], str]:
        """Return a baseline's assembly for the function alone, tested, or else a remark on why there is none."""
        kernel, source = self._kernel, self._kernel.source
        cases, expected = kernel.agreed_cases()
        try:
            with locks.working():
                text = self._compiled_alone(name) if source.excerpt else self._input_alone(source.baselines[name])
                (outputs,) = kernel.native.run(text, [(source.symbol, source.interface, cases)])
        except (BadInput, Failed) as error:
            return [], f"no assembly: {error}"
        if name in source.graphs and differing(outputs, expected, source.interface).any():
            return [], "no assembly: the function gives other results without the rest of its file"
        return [Artifact("assembly", f"{self._stem}.s", text.encode())], ""

    def _compiled_alone(self, compiler: str) -> str:
        source = self._kernel.source
        assert source.excerpt
        text = self._compilers.of(compiler, source.excerpt.alone(), self._kernel.name, source.folder).assembly()
        if source.symbol not in reader.exported(text):
            raise BadInput("a macro makes the function static")
        return text

    def _input_alone(self, given: Variant) -> str:
        """Return the user's own assembly as a file that defines only the function, with its hardening."""
        frame = self._kernel.source.frame
        assert frame
        if not frame.flags:
            return given.text
        statements = []
        for each in given.function.statements:
            if not does_nothing(each):
                statements.append(each)
            if returns(each) and each is not given.function.statements[-1]:
                statements.append(reader.Statement(each.line, "int3"))  # As -mharden-sls has it. It is never reached.
        return frame.around(body(reader.Function(frame.symbol, tuple(statements))), ())

    def _header(self, form: Form | None, excluded: str = "") -> tuple[list[Artifact], str]:
        """Return the header if callers built with it give the right results, and any remark for the user."""
        rewritten = [each for each in self._compilers.commands if form and each != excluded]
        try:
            with locks.working():
                content = header.write(self._kernel.source, form and excluding(excluded, form), self._assumption)
                remark = HeaderCheck(self._kernel, self._compilers, content, rewritten).run()
        except (ValueError, BadInput, Failed) as error:
            return [], f"no header: {error}"
        return [Artifact("header", f"{self._stem}_inline.h", content)], remark


def _require_decided(verdict: Verdict) -> None:
    """The search favours rewrites that are wrong on just the inputs that no test has, so tests are not enough."""
    if verdict.answer == "unknown":
        raise Failed("invalid", "the solver could not prove it in time: give it more with --proof-seconds")


def _figures(theirs: Timed, ours: Timed) -> dict[str, float]:
    """Return the cycles of each baseline and of the result, and the speed-up. Each side has its faster compiler."""
    figures: dict[str, float] = {}
    for kind in LAYOUT_NOISE:
        figures |= {f"{name} {kind}": cycles(each, kind) for name, each in theirs.items()}
        figures[kind] = cycles(ours[fastest(ours, kind)], kind)
        figures[f"{kind} ratio"] = cycles(theirs[fastest(theirs, kind)], kind) / figures[kind]
    return figures
