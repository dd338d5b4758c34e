"""Measures what stock options that the build lacks would save, so that the user can tell that from our own gain."""

from collections.abc import Iterator

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.linked.build import Build, Builder

_SECTIONS = ("-ffunction-sections", "-fdata-sections")


def stock_options(builder: Builder, own: Build, link: Link) -> str:
    """Build with each option that is missing, and return a sentence on those that make the file smaller."""
    savings = []
    for flags in missing(own, link):
        try:
            saved = own.size - Build(builder, flags=flags).size
        except Failed:
            continue
        if saved > 0:
            savings.append(f"{' '.join(flags)} would save {saved} bytes")
    return f"without any recipe, {', and '.join(savings)}" if savings else ""


def missing(own: Build, link: Link) -> Iterator[tuple[str, ...]]:
    words = {word for call in own.calls for word in call.arguments}
    machine = next(iter(own.files.values())).machine
    if machine == objects.WASM:
        if not own.uses_lto:
            yield ("-flto",)
        if not link.option("--compress-relocations"):
            yield ("-Wl,--strip-all,--compress-relocations",)
        return
    lld = () if link.by_gcc else ("-fuse-ld=lld",)
    if not own.uses_lto:
        yield "-flto", *lld
    elif lld and words.isdisjoint(("-Oz", "-Ofast")):
        yield ("-Oz",)
    if not (link.option("--?gc-sections") and (own.uses_lto or words.issuperset(_SECTIONS))):
        yield *_SECTIONS, "-Wl,--gc-sections"
    if not link.option("--?icf.*"):  # GNU ld cannot fold identical code, and gold can.
        yield _SECTIONS[0], *(lld or ["-fuse-ld=gold"]), "-Wl,--icf=safe"
    if machine == objects.RISCV and words.isdisjoint(("-msave-restore", "-mno-save-restore")):
        yield ("-msave-restore",)
