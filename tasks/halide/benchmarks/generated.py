"""Seeded random pipelines to train on."""

import random
from typing import Any

import halide as hl

from supersonic_tasks.halide.benchmarks.parts import c, func, image, output, padded, x, y
from supersonic_tasks.halide.benchmarks.stages import RandomStages


def pipeline(seed: int) -> Any:
    """Return the output Func of the seed's pipeline. Any change to the order of the random draws changes it."""
    rng = random.Random(seed)
    if seed % 8 == 5:
        return _contraction(rng)
    stages = RandomStages(rng)
    extents = (*stages.size, stages.channels) if stages.rest else stages.size
    stage = padded("input", stages.kind, *extents)
    simple = [stages.stencil, stages.separable, stages.window, stages.pointwise, stages.branches, stages.brightness]
    # Each seed has one of these, so that a few seeds in a row cover them all.
    special = [
        [stages.pyramid if stages.kind.is_float() else stages.branches],
        [stages.separable, stages.branches],
        [stages.scan],
        [stages.histogram, stages.normalised],
        [stages.pyramid if stages.kind.is_float() else stages.window],
        [],
        [stages.cells, stages.table, stages.warped],
        [stages.matched],
    ][seed % 8]
    chain = [rng.choice(special), *rng.choices(simple, k=rng.randint(1, 2))]
    rng.shuffle(chain)
    for add_stage in chain:
        stage = add_stage(stage)
    return output((x, y, *stages.rest), stages.at(stage), *extents)


def _contraction(rng: random.Random) -> Any:
    """Return a batch of matrix products, which for some seeds also sum over a sliding window of rows."""
    width = rng.choice([48, 64, 192, 256])
    height = rng.choice([70, 120, 300])
    depth = rng.choice([48, 160])
    taps = rng.choice([1, 3, 5])
    batch = max(2, 150_000_000 // (width * height * depth * taps))
    data = image("data", hl.Float(32), depth, height + taps, batch)
    weights = image("weights", hl.Float(32), width, depth, taps)
    r = hl.RDom([(0, depth), (0, taps)])
    total = func("total", (x, y, c), hl.f32(0))
    total[x, y, c] += data[r.x, y + r.y, c] * weights[x, r.x, r.y]
    return output((x, y, c), hl.sqrt(total[x, y, c]), width, height, batch)
