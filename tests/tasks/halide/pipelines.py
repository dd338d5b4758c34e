"""Pipelines that several tests share, and ways to edit and export them."""

from pathlib import Path

from supersonic.protocol import Candidate, Program
from supersonic_tasks.halide.space.choices import Plan

BLUR = """import halide as hl

x, y = hl.Var("x"), hl.Var("y")
source, gain = hl.ImageParam(hl.Float(32), 2, "source"), hl.Param(hl.Float(32), "gain")


def pipeline():
    source.set_estimates([(0, 322), (0, 242)])
    gain.set_estimate(1.5)
    wide, blur = hl.Func("wide"), hl.Func("blur")
    wide[x, y] = hl.sqrt(source[x, y] + source[x + 1, y] + source[x + 2, y])
    blur[x, y] = (wide[x, y] + wide[x, y + 1] + wide[x, y + 2]) * gain
    blur.set_estimates([(0, 320), (0, 240)])
    return blur
"""


REDUCTIONS = """import halide as hl
def pipeline():
    x, y, c = hl.vars("x y c")
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    image.set_estimates([(0, 400), (0, 300), (0, 3)])
    edge = hl.BoundaryConditions.repeat_edge(image)
    window, whole, rows = hl.RDom([(-1, 3), (-1, 3)]), hl.RDom([(0, 390), (0, 290)]), hl.RDom([(1, 289)])
    mixed, box, counts, total, down, out = hl.funcs("mixed lambda counts total down out")
    mixed[x, y, c] = hl.i32(edge[x, y, c]) * edge[x + 1, y, c] / 7 + edge[x, y + 1, c]
    box[x, y, c] += mixed[x + window.x, y + window.y, c]
    counts[x] = 0
    counts[hl.i32(edge[whole.x, whole.y, 0])] += 1
    total[c] += hl.i32(edge[whole.x, whole.y, c])
    down[x, y, c] = box[x, y, c]
    down[x, rows, c] += down[x, rows - 1, c]
    out[x, y, c] = down[x, y, c] + counts[hl.i32(edge[x, y, 1])] + total[c]
    return out.set_estimates([(0, 400), (0, 300), (0, 3)])
"""


EXTERN = """import halide as hl
def pipeline():
    x, y = hl.vars("x y")
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set_estimates([(0, 401), (0, 300)])
    before, flipped, after = hl.funcs("before flipped after")
    before[x, y] = image[x, y] * image[x + 1, y]
    flipped.define_extern("negate", [before], hl.Int(32), 2)
    after[x, y] = flipped[x, y] + flipped[x, y + 1]
    return after.set_estimates([(0, 400), (0, 299)])
"""


STRIPS = """yo, yi = hl.Var("yo"), hl.Var("yi")
    blur.split(y, yo, yi, 16).parallel(yo).vectorize(x, 8)
    wide.in_(blur).compute_at(blur, yi).vectorize(x, 8)
    wide.store_at(blur, yo).compute_at(blur, yi).vectorize(x, 8).fold_storage(y, 4)
    return blur"""


def scheduled(blur, schedule):
    return Program("scheduled.py", content=Path(blur.path).read_text().replace("return blur", schedule).encode())


def after(task, program, *actions):
    """Edit the default plan, which the task's starts are derived from."""
    candidate = Candidate(Plan(task.open(program).baseline.value).text())
    for action in actions:
        candidate = task.apply(program, candidate, action)
    return candidate


def written(task, program, candidate, folder):
    exported = task.export(program, candidate)
    assert exported.check == "tested", exported.measurement.message
    for each in exported.artifacts:
        (folder / each.file).parent.mkdir(exist_ok=True)
        (folder / each.file).write_bytes(each.content)
    return exported
