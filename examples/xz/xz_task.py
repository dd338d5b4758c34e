"""The `xz` task: filter settings that make a file, such as a firmware image, smaller than `xz -9e` does."""

import hashlib
import json
import lzma
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Program,
    Task,
)

FILTERS = {"none": [], "x86": [{"id": lzma.FILTER_X86}], "thumb": [{"id": lzma.FILTER_ARMTHUMB}]}
FILTERS |= {f"delta{n}": [{"id": lzma.FILTER_DELTA, "dist": n}] for n in (1, 2, 3, 4)}
KNOBS = {"filter": list(FILTERS), "lc": "01234", "lp": "012", "pb": "012", "nice_len": ["16", "64", "273"]}
ACTIONS = tuple(f"{knob}={value}" for knob, values in KNOBS.items() for value in values)
START = json.dumps({"filter": "none", "lc": "3", "lp": "0", "pb": "2", "nice_len": "273"})


def read(program: Program) -> bytes:
    if not (data := program.content or (program.path and Path(program.path).read_bytes())):
        raise BadInput(f"{program.name} is empty, or is no file")
    return data


def compress(data: bytes, plan: str) -> bytes:
    settings = json.loads(plan)
    chain = FILTERS[settings.pop("filter")]
    last = {"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "dict_size": min(len(data) + 4096, 64 << 20)}
    return lzma.compress(data, filters=[*chain, last | {knob: int(value) for knob, value in settings.items()}])


def entropy(data: bytes, distance: int) -> float:
    """Bits per byte, once the byte at a distance before it is taken off."""
    counts = Counter((a - b) % 256 for a, b in zip(data[distance:], data, strict=False)) if distance else Counter(data)
    return -sum(n / len(data) * math.log2(n / len(data)) for n in counts.values())


class XzTask(Task):
    def describe(self) -> Description:
        features = tuple(f"entropy at distance {n}" for n in range(5))
        return Description("xz", "bytes", (ActionSet("edits", ACTIONS),), toolchain="xz-1", features=features)

    def open(self, program: Program) -> Opened:
        data, start = read(program), Candidate(START)
        seen = Observation(data[:1024].hex(" "), tuple(entropy(data[:65536], n) for n in range(5)))
        return Opened(hashlib.sha256(data).hexdigest(), "xz -9e", self.measure(program, start), (start,), seen)

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        plans = [self.apply(program, candidate, action).plan for action in action_set.actions]
        return [plan != candidate.plan and sum(int(json.loads(plan)[k]) for k in ("lc", "lp")) <= 4 for plan in plans]

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        knob, value = action.split("=")
        return Candidate(json.dumps(json.loads(candidate.plan) | {knob: value}))

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        return Measurement(len(compress(read(program), candidate.plan)))

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        packed = compress(data := read(program), candidate.plan if candidate else START)
        if lzma.decompress(packed) != data:
            return Exported(Measurement(outcome="wrong-output", message="it does not unpack to the original"))
        return Exported(Measurement(len(packed)), "tested", (Artifact("xz", f"{Path(program.name).name}.xz", packed),))
