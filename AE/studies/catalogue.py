"""What is run for each case at each scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from AE import classics
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.halide.benchmarks import catalogue as pipelines
from supersonic_tasks.stoke.engine.settings import SETTINGS
from supersonic_tasks.tvm.benchmarks.catalogue import OPERATORS

SCALES = ("smoke", "standard", "full")

AUTOSCHEDULERS = ("Adams2019", "Mullapudi2016")
PLAIN = ("random", "greedy", "genetic", "ranked", "untrained")
STATES = ("none", "Features", "Actionhistory", "Word2vec", "Doc2vec", "Bert")
ABLATIONS = ("tuned", "searched", *(f"PPO-{each}" for each in STATES))
ONCE = ("ranked", "grid", *AUTOSCHEDULERS, *ABLATIONS)
"""These get one seed. It makes no difference to them, or has made it in their training."""

LIBRARY_FILES = tuple(each.name for each in sources.benchmarks() if each.split == "test")
SMALLER_FILES = (
    *("gumbo/attribute.c", "gumbo/error.c", "gumbo/gumbo_edit.c", "gumbo/string_buffer.c", "gumbo/tag.c"),
    *("gumbo/utf8.c", "gumbo/vector.c", "hoedown/autolink.c", "hoedown/buffer.c", "hoedown/escape.c", "hoedown/html.c"),
    *("hoedown/html_smartypants.c", "hoedown/stack.c", "libpng/pngerror.c", "libpng/pngget.c", "libpng/pngmem.c"),
    *("libpng/pngpread.c", "libpng/pngtrans.c", "libpng/pngwtran.c", "lz4/xxhash.c"),
    *("ninja/clean.cc", "ninja/clparser.cc", "ninja/depfile_parser.cc", "ninja/disk_interface.cc", "ninja/dyndep.cc"),
    *("ninja/elide_middle.cc", "ninja/graphviz.cc", "ninja/jobserver-posix.cc", "ninja/jobserver.cc"),
    "ninja/line_printer.cc",
)
"""The 20 C files and 10 C++ modules with the fewest bytes at -Oz. Larger ones compile too slowly for one sitting."""
PIPELINES = tuple(each.name for each in pipelines.programs() if each.split == "test")
KERNELS = tuple(f"p{number:02}" for number in range(25, 0, -1))
"""The longest come first, for a run on only a few. In the short ones there is nothing to gain."""
WORKLOADS = tuple(each.name for each in sources.workloads() if each.split == "test")


@dataclass(frozen=True)
class Study:
    """Every method on every program. The first method is the one that the others are compared with."""

    name: str
    title: str
    """That of its figure. A study without a title has no figure."""
    task: str
    programs: tuple[str, ...]
    methods: tuple[str, ...]
    evaluations: float = math.inf
    seconds: float = math.inf
    seeds: int = 1
    timings: int = 1
    """How often a result is exported and measured. Its ratio is the geomean."""
    partial: bool = False
    """Whether a classic that is nowhere to be found is left out, and is no error."""
    options: Mapping[str, str] = field(default_factory=dict)
    effort: Mapping[str, int] = field(default_factory=dict)
    """The sizes of the searches that make the clients of an ablation."""

    def seeds_of(self, method: str) -> range:
        return range(1 if method in ONCE else self.seeds)

    def cut_to(self, evaluations: int) -> "Study":
        """Return the study with a budget of evaluations. An ablation's searches shrink with it."""
        effort = {name: max(each * min(evaluations, 100) // 100, 1) for name, each in self.effort.items()}
        return replace(self, evaluations=evaluations, seconds=math.inf, effort=effort)

    @property
    def one_at_a_time(self) -> bool:
        """Whether timed runs must not overlap. The tasks' lock keeps timings apart from all other work of theirs.

        But waiting for it would use up a budget of seconds, and MetaSchedule does not take it.
        """
        return math.isfinite(self.seconds) or "MetaSchedule" in self.methods


_COMPARED = ("client", "prior", "OpenTuner")
_HALIDE = Study("halide", "Halide", "halide", PIPELINES, _COMPARED, 20)
# The peers search MetaSchedule's space, so our own kernels are off.
# A run on only a few begins with `depthwise`, whose start leaves the most to gain.
_TVM = Study("tvm", "TVM", "tvm", OPERATORS[::-1], (*_COMPARED, "MetaSchedule"), 32, options={"kernels": "stock"})
_SIZE = Study("size", "Code size", "llvm", SMALLER_FILES, (*_COMPARED, "Nevergrad", "random"), 40)
_STOKE = Study("stoke", "Superoptimisation", "stoke", KERNELS, _COMPARED, 24, options={"remember": "no"})
_FLAGS = Study("flags", "Speed by gcc's flags", "flags", WORKLOADS, _COMPARED, 40)
_SPEED = Study("llvm-speed", "Speed by LLVM's passes", "llvm", WORKLOADS, _COMPARED, 30, options={"objective": "speed"})
_EFFORT = {"survey": 10000, "validation": 31, "trials": 36}
_ABLATIONS = Study("size-ablations", "", "llvm", LIBRARY_FILES, ABLATIONS, 30, effort=_EFFORT)


def _smoke(study: Study, programs: tuple[str, ...], evaluations: int, *methods: str) -> Study:
    return replace(study, programs=programs, evaluations=evaluations, methods=("client", *methods))


STANDARD = {"1": _HALIDE, "2": _TVM, "3": _SIZE, "4": _STOKE, "5": _FLAGS, "6": _SPEED}
"""The study of each case, by its number. The other scales are made from it."""
SMOKE = {
    "1": _smoke(_HALIDE, ("harris",), 3, "OpenTuner", "Mullapudi2016"),
    "2": _smoke(_TVM, ("batch-matmul",), 3, "OpenTuner", "MetaSchedule"),
    "3": _smoke(_SIZE, ("hoedown/escape.c", "queens"), 8, *_SIZE.methods[1:]),
    "4": _smoke(_STOKE, ("p23",), 5, "OpenTuner", "polish"),
    "5": _smoke(_FLAGS, ("lz4/block",), 2, "OpenTuner"),
    "6": _smoke(_SPEED, ("lz4/block",), 2, "OpenTuner"),
}
_FURTHER = {"1": AUTOSCHEDULERS, "2": ("grid",), "4": ("round-robin", *SETTINGS)}
"""The peers that only the full scale has."""
FULL_SECONDS = {"1": 45, "2": 45, "3": 20, "4": 4, "5": 60, "6": 45}
"""The budget of one run at the full scale. In seconds, it makes the whole take a night on any processor."""


def studies(case: str, scale: str) -> list[Study]:
    if scale != "full":
        return [SMOKE[case] if scale == "smoke" else STANDARD[case]]
    methods = tuple(dict.fromkeys((*STANDARD[case].methods, *_FURTHER.get(case, ()), *PLAIN)))
    full = replace(STANDARD[case], methods=methods, evaluations=math.inf, seconds=FULL_SECONDS[case])
    if case != "3":
        return [full]
    return [replace(full, programs=LIBRARY_FILES + classics.NAMES, partial=True, seeds=3), _ABLATIONS]
