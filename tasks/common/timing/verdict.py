"""Decides between a search's build and the compiler's plain one with PGO and LTO, and says whose gain is whose."""

from dataclasses import replace

from supersonic.protocol import Exported
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.build_timer import HELD_OUT, BuildTimer, ratio_of
from supersonic_tasks.common.timing.executable import Executable

EXPORT_RUNS = 100
"""About how many runs on each input a verdict takes."""


def verdict(
    timer: BuildTimer, ours: Executable, plain: Executable | None, name: str, may_fall_back: bool
) -> tuple[Exported, bool]:
    """Return the result to export, and whether that is the `plain` build, which is called `name`.

    It is the faster of those that do not lose to the baseline on the held-out input. Raise `Failed` if there is none.
    """
    same = plain is None or bool(plain.digest and plain.digest == ours.digest)
    results = timer.finals([ours, plain] if plain and not same else [ours])
    allowed = [each for each in results[: 1 + may_fall_back] if each.figures.get(HELD_OUT, 1) >= 1]
    if not allowed:
        slower = 1 / results[0].figures[HELD_OUT] - 1
        raise Failed("invalid", f"on the last --run it takes {slower:.1%} longer than the baseline")
    best, theirs = max(allowed, key=ratio_of), results[-1]
    if plain is None:
        return best, False
    own_gain = ratio_of(best) / ratio_of(theirs)
    figures = {**best.figures, f"{name} (ms)": theirs.measurement.value, f"{name} ratio": own_gain}
    if HELD_OUT in figures:
        figures[f"held-out, over {name}"] = figures[HELD_OUT] / theirs.figures[HELD_OUT]
    note = "the search found nothing faster" if best is theirs else f"the search adds {own_gain:.3f} to that"
    note = f"plain {name} gives {ratio_of(theirs):.3f}, and {note}"
    measurement = replace(best.measurement, message="; ".join(filter(None, [note, best.measurement.message])))
    return replace(best, measurement=measurement, figures=figures), best is not results[0]
