"""Compiles a whole program: inlines, compiles under several plans, mixes their functions, checks and links."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic_tasks.common.binary import layout, objects, relocatable, unwind
from supersonic_tasks.common.binary.mixing import Compilation, Mix
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Breach, Code, Promises
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.clang import lto, restrictions
from supersonic_tasks.llvm.clang.module import NAME, Module
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.edits.edit import Edit
from supersonic_tasks.llvm.owned import passes, shipped, source
from supersonic_tasks.llvm.owned.inlining import Decisions, Frozen, Inliner, is_delicate
from supersonic_tasks.llvm.owned.linker import Linker
from supersonic_tasks.llvm.owned.plan import BY_LINK, BY_LLVM, MOST_PLANS, OwnedPlan

FRAMES = "-stack-size-section"
"""With this option of LLVM's, a deploy has the size of each stack frame written down."""
MOST_VERSIONS = 3
"""A function that has broken a promise in so many versions is next compiled by clang's own passes."""
MOST_HOLDS = 2
"""Inlining is done again at most this often, with the functions held that broke a promise under every plan."""
CACHED_COMPILATIONS = MOST_PLANS + 3

Plan = tuple[Edit, ...]


@dataclass(frozen=True)
class Built:
    """A linked file that keeps the promises of the user's own."""

    file: Object
    map: str
    object: Object
    sizes: Mapping[str, float]
    """The bytes of each function."""


class OwnedProgram:
    """Creating one, and each of its methods, raises `Unsupported` or `Failed` if the user must keep their own file."""

    def __init__(
        self,
        linker: Linker,
        clang: str,
        tools: Tools,
        edits: Mapping[str, Edit],
        folder: Path,
        memo: Path | None = None,
    ) -> None:
        """A deploy leaves its compilations in the folder `memo`, so that its last build need not repeat them."""
        self._memo = memo
        self.linker, self._tools, self._edits, self._folder = linker, tools, edits, folder
        linker.running(tools)
        carried = source.cargoes(linker)
        self.processor, self._llc = shipped.processor_of(carried[0].triple), tools.beside("llc")
        self.level = Counter(each.level for each in carried).most_common(1)[0][0]
        outputs = {output for section, output in linker.placed.items() if re.match(r"\.text\.", section)}
        if len({each for each in outputs if not each.startswith(".text.")}) > 1:
            raise Unsupported("its linker script places functions by their names: give those a section attribute")
        file, module, self.baseline = source.simplified(linker, carried, tools, folder)
        self.inliner = Inliner(file, module, self.baseline, tools, linker.llvm_options)
        self._promises = Promises(self.baseline, module.handlers, lto.contracts(module), relocations=False)
        flags = dict.fromkeys(flag for each in carried for flag in each.flags)
        job = lto.as_job(clang, linker.link, carried[0].triple, module, list(flags))
        self._pipeline = lto.size_pipeline(clang, carried[0].triple, tools.run)
        self._forbidden = {
            *restrictions.forbidden(list(edits.values()), job, module, linked=True),
            *Actions(edits.values()).ineffective(self._pipeline, carried[0].triple),
            *(name for name, each in edits.items() if any(map(passes.BETWEEN_FUNCTIONS.fullmatch, each.touched))),
        }
        named = linker.link.option(
            r"-T.*|--?script.*|--?(symbol|call-graph)-ordering-file.*|keep-text-section-prefix|--emit-relocs|-q"
        )
        self._shares_unwind = self.processor == "x86-64" and not named
        self.compiled = functools.lru_cache(CACHED_COMPILATIONS)(self._compiled)

    def plan(self, names: Iterable[str]) -> Plan:
        """Return those of the edits that this LLVM has, and that this program may have."""
        return tuple(self._edits[each] for each in names if each in self._edits and each not in self._forbidden)

    @functools.cached_property
    def policy(self) -> frozenset[str]:
        """The functions that the shipped policy inlines."""
        return self.inliner.rollout(functools.partial(shipped.score, self.processor))

    def frozen(self, plan: OwnedPlan, held: frozenset[str] = frozenset()) -> Frozen:
        if plan.inliner == BY_LINK:
            return self._as_linked
        return self.inliner.frozen(Decisions(plan.inlined & self.inliner.callees, plan.inliner == BY_LLVM, held))

    def unchecked(self, plan: OwnedPlan) -> Built:
        """Link what `build` would if no function broke a promise. It is for training, and is never given out."""
        frozen = self.frozen(plan)
        mix = Mix(
            [self.compiled(frozen, self.plan(each)) for each in shipped.plans(self.processor)[: plan.plans]], {}, ()
        )
        return self._linked(mix, self.baseline.file)

    def build(self, plan: OwnedPlan) -> Built:
        """Link the smallest versions of the functions that keep their promises."""
        chosen: list[Plan | None] = list(map(self.plan, shipped.plans(self.processor)[: plan.plans]))
        promises, held = self._promises, frozenset[str]()
        if plan.inliner == BY_LINK:
            promises, chosen = replace(promises, baseline=self._tools.code(self.linker.baseline)), [None, *chosen]
        for _ in range(MOST_HOLDS + 1):
            mix, code, breaches = self._mixed(self.frozen(plan, held), chosen, promises)
            if (blamed := {name for each in breaches for name in each.functions}) <= held:
                break
            held |= blamed
        if breaches:
            raise Unsupported(breaches[0].reason)
        built = self._linked(mix, code.file)
        if difference := code.file.difference(self.baseline.file, self.linker.resolved(built.file, built.map)):
            raise Unsupported(difference)
        if built.file.relocations - self.linker.own.relocations or built.file.properties != self.linker.own.properties:
            raise Unsupported("it would need other relocations or protections from its loader")
        return built

    def _linked(self, mix: Mix, made: Object) -> Built:
        whole = layout.ordered(mix.assembled())
        if FRAMES not in self.linker.llvm_options:
            whole = replace(whole, sections=[each for each in whole.sections if each.name != ".stack_sizes"])
        if self._shares_unwind:
            dead = {each.name for each in made.symbols if not each.local} - self._alive
            whole = unwind.shared(whole, dead, folding=bool(self.linker.link.option("--?icf=(all|safe).*")))
        return Built(*self.linker.linked(relocatable.write(whole)), made, mix.sizes())

    @functools.cached_property
    def _alive(self) -> set[str]:
        placed = self.linker.placed
        return {each.name for each in self.linker.baseline.symbols if each.section and each.section.name in placed}

    @functools.cached_property
    def _as_linked(self) -> Frozen:
        """The module that the user's own link made its code from."""
        if self.linker.is_thin:
            raise Unsupported("its ThinLTO leaves no one module to begin from")
        bitcode = self.linker.merged([each.content for each in self.linker.inputs]).read_bytes()
        return Frozen(bitcode, Module(self._tools.text(bitcode)))

    def _mixed(
        self, frozen: Frozen, chosen: Sequence[Plan | None], promises: Promises
    ) -> tuple[Mix, Code, list[Breach]]:
        """Mix the plans. A function that breaks a promise tries its other versions, and last that of clang's passes."""
        module = frozen.module
        delicate = {name for name in module.functions if is_delicate(module, name)}
        chosen = list(dict.fromkeys([(), *chosen] if delicate and None not in chosen else chosen))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            compilations = list(pool.map(functools.partial(self.compiled, frozen), chosen))
        allowed = {name.strip('"'): {0} for name in delicate | _tied_to_data(module)}
        kept = re.findall(rf"@({NAME})", "".join(re.findall(r"^@llvm\.(?:compiler\.)?used = .*", module.text, re.M)))
        for attempt in itertools.count(1):
            mix = Mix(compilations, allowed, {each.strip('"').removeprefix("\\01") for each in kept})
            code = self._tools.code(objects.read(relocatable.write(mix.assembled())))
            breaches = list(_breaches(promises, code))
            blamed = {name for each in breaches for name in each.functions} & mix.chosen.keys()
            others = {
                name: {compilations.index(each.source) for each in mix.options[name] if each is not mix.chosen[name]}
                for name in blamed
            }
            plain = next((at for at, each in enumerate(chosen) if not each), len(chosen))
            for name in (name for name, numbers in others.items() if not numbers or attempt >= MOST_VERSIONS):
                others[name] = set() if allowed.get(name) == {plain} else {plain}
            if {len(chosen)} in others.values():
                chosen, compilations = [*chosen, ()], [*compilations, self.compiled(frozen, ())]
            if not any(others.values()):
                break
            allowed |= {name: numbers for name, numbers in others.items() if numbers}
        return mix, code, breaches

    def _compiled(self, frozen: Frozen, plan: Plan | None) -> Compilation:
        """Compile a module under a plan. With None it has no more passes."""
        settings, run = passes.of_plan(plan or (), self._pipeline), self._tools.run
        generator = *self.linker.generator_options, *settings.codegen, "-disable-verify"
        asked = repr(
            (self._tools.version, plan and settings, plan is None, [each for each in generator if each != FRAMES])
        )
        known = self._memo and self._memo / hashlib.sha256(asked.encode() + frozen.bitcode).hexdigest()
        if known and known.exists():
            return Compilation(known.read_bytes(), self._shares_unwind)
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            module, output = Path(folder, "module.bc"), Path(folder, "module.o")
            module.write_bytes(frozen.bitcode)
            if plan is not None:
                options = *self.linker.llvm_options, *lto.with_frame_pointers(settings.opt, frozen.module, Path(folder))
                steps = f"-passes=forceattrs,{settings.passes}"
                run.printed([self._tools.opt, *options, steps, "module.bc", "-o", "planned.bc"], folder)
                module = module.with_name("planned.bc")
            # It runs in the link's folder, since inline assembly may name files.
            run.printed([self._llc, *generator, str(module), "-o", str(output)], self.linker.link.directory)
            content = output.read_bytes()
            if known and FRAMES in generator:
                with contextlib.suppress(OSError):
                    output.rename(known)
        return Compilation(content, self._shares_unwind)


def _breaches(promises: Promises, code: Code) -> Iterator[Breach]:
    yield from promises.breaches(code)
    before, after = _named_sections(promises.baseline.file), _named_sections(code.file)
    if [each for each in before if each in after] != [each for each in after if each in before]:
        yield Breach("the things in its named sections would be in another order")
    if lost := code.file.lost_hardening(promises.baseline.file):
        names = set(lost.replace(",", "").split())
        yield Breach(
            lost, [name for name, each in promises.baseline.functions.items() if names & each.references.keys()]
        )


def _named_sections(file: Object) -> dict[tuple[str, str], None]:
    """List in order what the source put in sections of its choice, such as the rows of a table of drivers."""
    placed = (
        (each.section.name, each.section.offset, each.address, each.name.partition(".")[0])
        for each in file.symbols
        if each.section and each.size and not re.match(r"\.[lst]?(text|rodata|data|bss)(\.|$)", each.section.name)
    )
    return dict.fromkeys((section, name) for section, _, _, name in sorted(placed))


def _tied_to_data(module: Module) -> set[str]:
    """Return the functions that data or other code may point into, and that must so come from the first compilation."""
    labelled = set(re.findall(rf"blockaddress\(@({NAME})", module.text))
    return labelled | {
        name
        for name, each in module.functions.items()
        if re.search(r"\.[a-z]*section|\w:|\.(glob|weak|set|equ)", each.assembly)
    }
