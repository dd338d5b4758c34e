"""Pipelines with extern stages."""

import pytest

from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.halide.service import HalideTask
from tests.tasks.halide.pipelines import EXTERN

NEGATE = """#include <stdbool.h>
#include "HalideRuntime.h"
int negate(halide_buffer_t *in, halide_buffer_t *out) {
    for (int d = 0; d < 2 && !in->host; d++) in->dim[d].min = out->dim[d].min, in->dim[d].extent = out->dim[d].extent;
    for (int y = 0; y < out->dim[1].extent && in->host; y++)
        for (int x = 0; x < out->dim[0].extent; x++)
            ((int *)out->host)[y * out->dim[1].stride + x] = -((int *)in->host)[y * in->dim[1].stride + x];
    return 0;
}
"""


def test_the_rest_is_tuned_and_exported_around_the_stage(task, tmp_path):
    (tmp_path / "negate.c").write_text(NEGATE)
    linking = HalideTask(task.settings | {"link": str(tmp_path / "negate.c")})
    program = Program("extern.py", content=EXTERN.encode())
    space, plan = linking.job(program).space, linking.open(program).starts[0].plan
    for action in "all:axis=1", "all:tail=shift", "all:inline=40":
        plan = space.apply(plan, action)
    exported = linking.export(program, Candidate(plan))
    assert exported.check == "tested", exported.measurement.message
    assert linking.job(program).bench.small
    assert "flipped.compute_root()" in exported.changes
    assert linking.export(program, None).check == "tested"


@pytest.mark.parametrize(("code", "message"), [(None, "no such file"), ("int negate(", "does not compile: .*error")])
def test_bad_code_to_link_is_named(tmp_path, code, message):
    if code:
        (tmp_path / "negate.c").write_text(code)
    with pytest.raises(BadInput, match=f"--link .*negate.c.* {message}"):
        HalideTask({"link": str(tmp_path / "negate.c")}).open(Program("extern.py", content=EXTERN.encode()))


def test_a_producer_of_another_shape_needs_estimates(task):
    source = EXTERN.replace("hl.Int(32), 2)\n    after", "hl.Int(32), 1)\n    after")
    source = source.replace("flipped[x, y] + flipped[x, y + 1]", "flipped[x] + y")
    with pytest.raises(BadInput, match="call set_estimates on 'before'"):
        task.open(Program("extern.py", content=source.encode()))
