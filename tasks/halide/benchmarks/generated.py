"""Seeded random pipelines to train on."""

import random
from typing import Any

import halide as hl

from supersonic_tasks.halide.benchmarks.parts import c, func, image, output, padded, x, y
from supersonic_tasks.halide.benchmarks.stages import RandomStages

KINDS, MARGIN = 10, 32


def pipeline(seed: int) -> Any:
    """Return the output Func of the seed's pipeline. Any change to the order of the random draws changes it."""
    rng = random.Random(seed)
    if seed % KINDS == 5:
        return rng.choice([_contraction, _depthwise])(rng)
    stages = RandomStages(rng)
    extents = (*stages.size, stages.channels) if stages.rest else stages.size
    simple = [stages.stencil, stages.separable, stages.window, stages.pointwise, stages.branches, stages.brightness]
    # Each seed has one of these, so that a few seeds in a row cover them all.
    special = [
        [stages.moments],
        [stages.separable, stages.branches, stages.repeated],
        [stages.weighted],
        [stages.matched],
        [stages.pyramid if stages.kind.is_float() else stages.mosaic],
        [],
        [stages.cells, stages.table, stages.warped],
        [stages.scan],
        [stages.histogram, stages.histogram, stages.normalised],
        [stages.pyramid if stages.kind.is_float() else stages.window, stages.mosaic],
    ][seed % KINDS]
    stored = rng.choice([stages.kind, stages.kind, hl.UInt(8)])
    if seed % KINDS < 4 and rng.random() < 0.4:  # These read only nearby, so a margin can stand for a boundary.
        source = hl.ImageParam(stored, len(extents), "input")
        source.set_estimates([(-MARGIN, e + 2 * MARGIN) if d < 2 else (0, e) for d, e in enumerate(extents)])
    else:
        source = padded("input", stored, *extents)
    scale = hl.f32(1 / 256) if stages.kind.is_float() else 1
    stage = source if stored == stages.kind else stages.func(hl.cast(stages.kind, stages.at(source)) * scale)
    chain = [rng.choice(special), *rng.choices(simple, k=rng.choice([0, 1, 1, 2]))]
    rng.shuffle(chain)
    for add_stage in chain:
        stage = add_stage(stage)
    return output((x, y, *stages.rest), stages.at(stage), *extents)


def _depthwise(rng: random.Random) -> Any:
    """Return a filter of each channel, with the channels innermost, and for some seeds then a mix of the channels."""
    channels, side, taps = rng.choice([24, 48, 96]), rng.choice([60, 150]), rng.choice([3, 5])
    data = padded("data", hl.Float(32), channels, side, side)
    weights, r = image("weights", hl.Float(32), channels, taps, taps), hl.RDom([(0, taps), (0, taps)])
    total = func("filtered", (c, x, y), hl.f32(0))
    total[c, x, y] += data[c, x + r.x - 1, y + r.y - 1] * weights[c, r.x, r.y]
    if rng.random() < 0.7:
        mixing, k, filtered = image("mixing", hl.Float(32), channels, channels), hl.RDom([(0, channels)]).x, total
        total = func("mixed", (c, x, y), hl.f32(0))
        total[c, x, y] += mixing[c, k] * filtered[k, x, y]
    return output((c, x, y), hl.max(total[c, x, y], 1), channels, side, side)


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
