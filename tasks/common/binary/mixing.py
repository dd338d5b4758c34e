"""Makes one object out of several compilations of one module, with the smallest version of each function.

That is sound if the compilations differ only inside functions. Their sections are of three kinds:

- A *function* has a section of its own, and any version may stand for it.
- A *private* section is one that the compiler made for some functions: a jump table, constants, outlined code. It comes
  with each version that needs it, and equal ones are kept once.
- All the rest is *shared*, and comes from the first compilation. A version cannot be used if it refers to shared data
  that the first has in another layout.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from supersonic_tasks.common.binary import call_graph, layout, relocatable, unwind
from supersonic_tasks.common.binary.relocatable import Record, Relocatable, Relocation, Section, Symbol

ROUNDS = 4
_UNNAMED = re.compile(r"$|\.L|\$[a-z](\.|$|rv)|GCC_except_table|OUTLINED_FUNCTION_")
_CONSTANT = re.compile(r"\.([ls]?rodata|data\.rel\.ro|gcc_except_table|ARM\.extab)\b")

Choice = dict[str, "Version"]


class Version:
    """One compilation's code for one function."""

    def __init__(self, source: "Compilation", section: Section) -> None:
        self.source, self.section = source, section
        reached = source.reached(section)
        self.private = {source.keys[each]: source.cost(each) for each in reached if each in source.keys}
        """The bytes of each private section that it needs."""
        self.shared = {source.identities[each] for each in reached if each in source.identities}
        self.size = source.cost(section)


class Compilation:
    """An object, sorted into the three kinds of section."""

    def __init__(self, content: bytes, shares_unwind: bool) -> None:
        self.file, self._shares_unwind = relocatable.read(content), shares_unwind
        self.numbers = {each: at for at, each in enumerate(self.file.sections)}
        self.followers = defaultdict[Section | None, list[Section]](list)
        for each in self.file.sections:
            self.followers[each.follows].append(each)
        loaded = [each for each in self.followers[None] if each.flags & relocatable.ALLOC]
        self.targets = {each: self._targets(each) for each in self.file.sections if each.flags & relocatable.ALLOC}
        used = {target for each in self.targets.values() for target in each}
        self.functions: dict[Section, str] = {}
        self.identities: dict[Section, Hashable] = {}
        self.keys: dict[Section, Hashable] = {}
        private = []
        for each in loaded:
            named = sorted((symbol.name, symbol.value) for symbol in each.symbols if not _UNNAMED.match(symbol.name))
            starts = {symbol.value for symbol in each.symbols if symbol.kind == relocatable.FUNCTION_SYMBOL}
            is_code = each.flags & relocatable.EXECUTE
            if is_code and len(starts) == 1 and each.has_own_name:
                if named:
                    self.functions[each] = named[0][0]
                else:
                    private.append(each)
            elif not is_code and each in used and _CONSTANT.match(each.name) and not _is_addressable(each, named):
                private.append(each)
            else:
                self.identities[each] = each.name, each.size, each.content, tuple(named)
        self.keys = {each: each for each in private}
        for each in sorted(private, key=lambda each: bool(each.relocations)):
            self.keys[each] = self._key(each)
        self.versions = {name: Version(self, each) for each, name in self.functions.items()}

    def reached(self, start: Section) -> set[Section]:
        """Return what a section refers to, directly or through private sections."""
        found, waiting = set[Section](), [start]
        while waiting:
            new = self.targets[waiting.pop()] - found
            found |= new
            waiting += (each for each in new if each in self.keys)
        return found

    @functools.cached_property
    def strings(self) -> set[tuple[bytes, int]]:
        """Its string literals, each with its alignment."""
        tables = (each for each in self.keys if each.flags & relocatable.STRINGS)
        return {(text, each.alignment) for each in tables for text in each.content.split(b"\0")}

    def users_of_other_strings(self, first: "Compilation") -> set[Section]:
        """Return the functions that use a literal which the first compilation aligns otherwise.

        The linker would not merge the two, and a program may compare a literal's address with itself.
        """
        texts = {text for text, _ in first.strings}
        if not (moved := {each for each in self.strings - first.strings if each[0] in texts and each[0]}):
            return set()
        direct = {
            section
            for section in self.targets
            for _, _, symbol, addend in section.relocations
            if (table := symbol.section) and table.flags & relocatable.STRINGS
            if (start := addend if symbol.kind == relocatable.SECTION_SYMBOL else symbol.value) >= 0
            if (table.content[start : table.content.find(b"\0", start)], table.alignment) in moved
        }
        return {each for each in self.functions if each in direct or direct & self.reached(each) & self.keys.keys()}

    def cost(self, section: Section) -> int:
        """Estimate what a section adds to the linked file. The linker merges equal strings and constants."""
        if section.flags & relocatable.MERGE:
            return 0
        return layout.linked_size(self.file, section) + unwind.cost(section, self._shares_unwind)

    def _targets(self, section: Section) -> set[Section]:
        found = (each.symbol.section for part in (section, *self.followers[section]) for each in part.references())
        return {each for each in found if each and each is not section and each.flags & relocatable.ALLOC}

    def _key(self, section: Section) -> Hashable:
        """Return what equal private sections have in common. One that points into a function is like no other."""
        references: list[Hashable] = []
        for offset, kind, symbol, addend in section.relocations:
            if (
                (to := symbol.section) in self.functions
                and not section.flags & relocatable.EXECUTE
                and addend + symbol.value > 1
            ):
                return section
            target = (self.functions.get(to) or self.identities.get(to) or self.keys.get(to, to)) if to else symbol.name
            references.append((offset, kind, addend, symbol.value, target))
        followers = [each for each in self.followers[section] if each in self.targets]
        if any(self.targets[each] - {section} for each in followers):
            return section
        described = [own.content[8:] for _, own in section.unwind] + [each.content for each in followers]
        merged = section.alignment if section.flags & relocatable.MERGE else 0
        return section.flags, merged, section.entry_size, section.content, *references, *described


def _is_addressable(section: Section, named: Sequence[tuple[str, int]]) -> bool:
    """Return whether constant data must exist once. The address of a relative table is never compared."""
    return any(not re.fullmatch(r"reltable\..*|.*\.rel", name) for name, _ in named)


class Mix:
    """The choice of a version for each function. `allowed` numbers the compilations that some may come from."""

    def __init__(
        self, compilations: Sequence[Compilation], allowed: Mapping[str, Collection[int]], kept: Collection[str]
    ) -> None:
        """`kept` are the local symbols that must stay though nothing refers to them."""
        self._first, self._compilations, self._kept = compilations[0], compilations, kept
        self._shared = {identity: each for each, identity in self._first.identities.items()}
        unusable = set[Section]().union(*(each.users_of_other_strings(self._first) for each in compilations[1:]))
        self.options = {
            name: [
                version
                for number, each in enumerate(compilations)
                if all(number in allowed.get(symbol.name, (number,)) for symbol in first.section.symbols)
                if (version := each.versions.get(name))
                if version.shared <= self._shared.keys() and version.section not in unusable
            ]
            or [first]
            for name, first in self._first.versions.items()
        }
        """The versions that each function may have."""
        starts = [self._by_share(), *(self._from(each) for each in compilations[:2])]
        self.chosen = min(map(self._improved, starts), key=_size)

    def sizes(self) -> dict[str, float]:
        """Return the bytes of each function, under all its names, with its share of the private sections."""
        users = Counter(key for each in self.chosen.values() for key in each.private)
        return {
            symbol.name: each.size + sum(size / users[key] for key, size in each.private.items())
            for each in self.chosen.values()
            for symbol in each.section.symbols
            if symbol.kind == relocatable.FUNCTION_SYMBOL
        }

    def _from(self, source: Compilation) -> Choice:
        return {
            name: next((each for each in options if each.source is source), options[0])
            for name, options in self.options.items()
        }

    def _by_share(self) -> Choice:
        users = Counter(
            (each.source, key) for options in self.options.values() for each in options for key in each.private
        )
        return {
            name: min(
                options,
                key=lambda each: each.size + sum(size // users[each.source, key] for key, size in each.private.items()),
            )
            for name, options in self.options.items()
        }

    def _improved(self, chosen: Choice) -> Choice:
        """Give each function in turn the version that adds least to what the others already need."""
        users = Counter(key for each in chosen.values() for key in each.private)
        for _ in range(ROUNDS):
            for name, options in self.options.items():
                users.subtract(chosen[name].private.keys())
                chosen[name] = min(
                    options,
                    key=lambda each: each.size + sum(size for key, size in each.private.items() if not users[key]),
                )
                users.update(chosen[name].private.keys())
        return chosen

    def assembled(self) -> Relocatable:
        """Return a new object of the chosen versions. What nothing leads to is left out."""
        first, stand_ins = self._first, dict[Section, Section]()
        private: dict[Hashable, Section] = {}
        for source in self._compilations:
            stand_ins |= {
                each: self.chosen[name].section for each, name in source.functions.items() if name in self.chosen
            }
            stand_ins |= {
                each: self._shared[key]
                for each, key in source.identities.items()
                if key in self._shared and source is not first
            }
        stand_ins |= {each: each for each in first.identities}
        # A private section may point into its own function, so it must come from a compilation that is used for that.
        needing = [
            *((first, each) for each in first.identities),
            *((each.source, each.section) for each in self.chosen.values()),
        ]
        for source, section in needing:
            for each in sorted(source.reached(section) & source.keys.keys(), key=source.numbers.__getitem__):
                stand_ins[each] = private.setdefault(source.keys[each], each)
        owners = {each: source for source in self._compilations for each in source.file.sections}
        graph = {
            each: [stand_ins[to] for to in owners[each].targets[each] if to in stand_ins]
            for each in set(stand_ins.values())
        }
        live = call_graph.reached(
            graph, (stand_ins[each] for each in (*first.identities, *first.functions) if self._is_root(each))
        )
        ordered = [stand_ins[each] for each in first.file.sections if each in stand_ins and each not in first.keys]
        sections = [each for each in dict.fromkeys([*ordered, *private.values()]) if each in live]
        sections += [follower for each in sections for follower in owners[each].followers[each]]
        for source in dict.fromkeys([first, *(owners[each] for each in sections)]):
            unloaded = (each for each in source.followers[None] if not each.flags & relocatable.ALLOC)
            sections += (each for each in unloaded if source is first or each.name.startswith(".debug"))
        return _Copies(sections, stand_ins, self._compilations).file()

    def _is_root(self, section: Section) -> bool:
        return (
            not section.has_own_name
            or bool(section.flags & relocatable.RETAIN)
            or any(not each.local or each.name in self._kept for each in section.symbols)
        )


def _size(chosen: Choice) -> int:
    private = {key: size for each in chosen.values() for key, size in each.private.items()}
    return sum(each.size for each in chosen.values()) + sum(private.values())


class _Copies:
    """Copies of sections, whose relocations lead to each other."""

    def __init__(
        self, sections: Sequence[Section], stand_ins: Mapping[Section, Section], sources: Sequence[Compilation]
    ) -> None:
        self._model, self._stand_ins = sources[0].file, stand_ins
        self._sections = {each: replace(each, symbols=[]) for each in sections}
        # The linker marks what debug information says of an excluded section as dead, as it does after --gc-sections.
        self._dropped = Section(".text.dropped", 1, relocatable.ALLOC | relocatable.EXCLUDE, 1, 0, 0, b"")
        self._dropped.symbols.append(Symbol("", relocatable.SECTION_SYMBOL, 0, self._dropped, 0, 0))
        self._symbols: dict[Symbol, Symbol] = {}
        self._loose = {each.name: each for each in self._model.loose if each.special or each.size}
        significant = {
            symbol.name
            for each in sources
            for section in each.file.sections
            for symbol in section.symbols
            if symbol.significant
        }
        self._significant = significant | {
            symbol.name for each in sources for symbol in each.file.loose if symbol.significant
        }
        outlined = 0
        for old, new in self._sections.items():
            for each in old.symbols:
                self._add(each, new)
                if each.name.startswith("OUTLINED_FUNCTION_"):  # Each compilation numbers its own from 0.
                    new.symbols[-1].name, outlined = f"OUTLINED_FUNCTION_{outlined}", outlined + 1
                    new.name = f".text.{new.symbols[-1].name}"

    def file(self) -> Relocatable:
        for old, new in self._sections.items():
            loaded = bool(old.flags & relocatable.ALLOC)
            new.follows = old.follows and self._sections[old.follows]
            new.relocations = self._relocations(old.relocations, loaded)
            new.unwind = [(self._record(base), self._record(own)) for base, own in old.unwind]
        return replace(
            self._model, sections=[*self._sections.values(), self._dropped], loose=list(self._loose.values())
        )

    def _add(self, symbol: Symbol, section: Section) -> Symbol:
        significant = symbol.significant or (bool(symbol.name) and symbol.name in self._significant)
        new = self._symbols[symbol] = Symbol(
            symbol.name, symbol.info, symbol.other, section, symbol.value, symbol.size, 0, significant
        )
        section.symbols.append(new)
        return new

    def _record(self, record: Record) -> Record:
        return Record(record.content, tuple(self._relocations(record.relocations, True)))

    def _relocations(self, relocations: Iterable[Relocation], loaded: bool) -> list[Relocation]:
        known, find = self._symbols, functools.partial(self._stand_in, loaded=loaded)
        own = self._own if not loaded else None
        return [
            Relocation(offset, kind, (own(symbol) if own else known.get(symbol)) or find(symbol), addend)
            for offset, kind, symbol, addend in relocations
        ]

    def _own(self, symbol: Symbol) -> Symbol | None:
        return self._symbols[symbol] if symbol.section in self._sections else None

    def _stand_in(self, symbol: Symbol, loaded: bool) -> Symbol:
        """Return the symbol for one whose section is not among the copies."""
        if not (old := symbol.section):
            if not symbol.name:
                return symbol
            symbol.significant = symbol.name in self._significant
            return self._loose.setdefault(symbol.name, symbol)
        new = self._sections.get(self._stand_ins.get(old, old))
        if not loaded and (not new or old.flags & relocatable.EXECUTE):
            return self._dropped.symbols[0]
        if not new:
            raise ValueError(f"its compilations differ in {old.name}")
        new.alignment = max(new.alignment, old.alignment)  # A function pass may rely on an alignment that it raised.
        outlined = symbol.name.startswith("OUTLINED_FUNCTION_")
        for each in new.symbols:
            if (each.value, each.info) == (symbol.value, symbol.info) and (outlined or each.name == symbol.name):
                self._symbols[symbol] = each
                return each
        return self._add(symbol, new)
