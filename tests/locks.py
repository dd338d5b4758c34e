"""A synthetic task with a known optimum, the tests' only stand-in for a compiler.

A program is a lock of one colour. The key of that colour takes a fifth off its cost, any other key adds
to it, and `oil` takes a little off where it is not masked. Only the observation tells the colour.
In the set `sites` there is one action, `turn`, and each key is a site.
A file of several lines has a lock on each as its parts, which count as often as their numbers say. If its name
ends in .ring it is a collection. A lock that is `open` has nothing to tune, and a `welded` one masks every action.
"""

import contextlib
import hashlib
import json
import os
import signal
import statistics
import time
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    Artifact,
    BadInput,
    Candidate,
    Choice,
    Description,
    Exported,
    MachineFault,
    Measurement,
    NothingToTune,
    Observation,
    Opened,
    Option,
    Part,
    Task,
)

COLOURS = ("red", "green", "blue", "gold", "grey", "pink")
KEY, WRONG_KEY, OIL = 0.8, 1.02, 0.99
BASELINE = 1000.0
WELDED = "no key turns in it"


def write_programs(folder, count, first=0):
    """Each project has one lock of every colour. Oil is masked in every other project."""
    for number in range(first, first + count):
        project, colour = divmod(number, len(COLOURS))
        path = Path(folder, f"project{project}", f"{COLOURS[colour]}.lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{COLOURS[colour]} lock {number} {'dry' if project % 2 else 'rusty'}\n")
    return Path(folder)


class Locks(Task):
    options = (
        Option("direction", "lower or higher is better", "lower"),
        Option("fault", "die, unavailable, kill-worker or fill: what measuring does while --fuse exists; or jam"),
        Option("fuse", "removed by the first fault, unless it says 'always'. 'N trials': N faults, in trials alone"),
        Option("log", "a file that gets a line for each measurement"),
        Option("hold", "while this file exists, a trial's measurement waits, once it is in the log"),
        Option("pause", "seconds that a measurement takes", "0"),
        Option("skew", "what the stock tools multiply a cost by", "1"),
        Option("target", "only names a target"),
        Option("refuse", "an action whose candidates fail their check"),
        Option("doubt", "the lower bound of every export's interval, as a timed task gives one"),
        Option("withdraw", "actions that are no longer offered"),
        Option("version", "part of the toolchain's name"),
        Option("remark", "what every export says"),
    )

    def describe(self):
        withdrawn = dict.fromkeys(self.settings["withdraw"].split(), "it bends")
        actions = tuple(each for each in (*COLOURS, "oil", "jam") if each not in withdrawn)
        return Description(
            name="locks",
            metric="cost",
            action_sets=(
                ActionSet("keys", actions),
                ActionSet("walk", actions, walk=3),
                ActionSet("sites", (*actions, "turn")),
                ActionSet("search", actions, walk=3, searches=True),
            ),
            toolchain=self.settings["direction"] + self.settings["version"],
            features=COLOURS,
            choice_features=("fits",),
            suffixes=(".lock",),
            target=self.settings["target"],
            higher_is_better=self.settings["direction"] == "higher",
            withdrawn=withdrawn,
            inputs="none",  # Its other options, and the files that they name, change no measurement.
        )

    def open(self, program):
        text = self._text(program)
        features = tuple(float(text.startswith(colour)) for colour in COLOURS)
        digest = hashlib.sha256(text.encode()).hexdigest()
        if len(lines := text.splitlines()) > 1:
            digests = [hashlib.sha256(line.encode()).hexdigest() for line in lines]
            parts = tuple(Part(str(n), digests[n], int(line.split()[2])) for n, line in enumerate(lines))
            whole = Opened(digest, "shut", self._measured(1.0), (Candidate("{}"),), Observation(text, features), parts)
            return replace(whole, collection=program.name.endswith(".ring"))
        if "open" in text.split():
            raise NothingToTune("it is open already")
        return Opened(digest, "shut", self._baseline(program), (Candidate(""),), Observation(text, features))

    def _baseline(self, program):
        return replace(self._measured(1.0), message=WELDED if "welded" in self._text(program) else "")

    def mask(self, program, candidate, action_set):
        closed = {*candidate.plan.split(), *["oil"] * ("dry" in self._text(program))}
        closed |= {"turn", *(COLOURS if action_set.name == "sites" else ())}
        return [action not in closed and "welded" not in self._text(program) for action in action_set.actions]

    def apply(self, program, candidate, action):
        return Candidate(" ".join(sorted([*candidate.plan.split(), action])))

    def choices(self, program, candidate, action_set):
        if action_set.name != "sites" or "welded" in self._text(program):
            return ()
        unused = [each for each in COLOURS if each not in candidate.plan.split()]
        return [Choice("turn", each, (float(self._text(program).startswith(each)),), each) for each in unused]

    def apply_at(self, program, candidate, action, site):
        fresh = action == "turn" and site in COLOURS and site not in candidate.plan.split()
        return self.apply(program, candidate, site) if fresh else candidate

    def measure(self, program, candidate):
        if self.settings["fault"] == "jam":
            return Measurement(outcome="crash", message="jammed")
        if self.settings["fault"] and self._blown():
            self._fail()
        time.sleep(float(self.settings["pause"]))
        if self.settings["log"]:
            with open(self.settings["log"], "a") as log:
                print(json.dumps([os.environ["SUPERSONIC_CACHE"], self._text(program), candidate.plan]), file=log)
        while "SUPERSONIC_STARTED_IN" in os.environ and os.path.exists(self.settings["hold"]):
            time.sleep(0.05)
        return self._cost(program, candidate)

    def _blown(self):
        fuse = Path(self.settings["fuse"])
        if not fuse.exists():
            return False
        if (text := fuse.read_text()).endswith(" trials"):
            left = int(text.split()[0]) * ("SUPERSONIC_STARTED_IN" in os.environ)
            return left and fuse.write_text(f"{left - 1} trials")
        if text != "always":
            fuse.unlink()
        return True

    def _fail(self):
        if self.settings["fault"] == "fill":
            with contextlib.suppress(OSError), open("small/filler", "wb", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass
            return
        if self.settings["fault"] == "kill-worker":
            os.kill(os.getppid(), signal.SIGKILL)
        if self.settings["fault"] != "unavailable":
            os.kill(os.getpid(), signal.SIGKILL)
        raise MachineFault("the disk is full")

    def _cost(self, program, candidate):
        cost, colour = 1.0, self._text(program).split()[0]
        for action in candidate.plan.split():
            if action == "jam":
                return Measurement(outcome="crash", message="jammed")
            cost *= {colour: KEY, "oil": OIL}.get(action, WRONG_KEY)
        return self._measured(cost)

    def export(self, program, candidate):
        exported = self._export(program, candidate)
        if not exported.measurement.ok:
            return exported
        note = self.settings["remark"] or ("" if self.open(program).parts else self._baseline(program).message)
        return replace(exported, measurement=replace(exported.measurement, message=note))

    def _export(self, program, candidate):
        plan = candidate.plan if candidate else ""
        if self.settings["refuse"] in plan.split():
            return Exported(Measurement(outcome="wrong-output", message="refused"))
        if self.settings["fault"] == "jam":
            return Exported(self.measure(program, candidate) if candidate else self._measured(1.0))
        if parts := self.open(program).parts:
            plans = json.loads(plan or "{}")
            values = [self._cost(replace(program, part=p.name), Candidate(plans.get(p.name) or "")) for p in parts]
            value = statistics.fmean([each.value for each in values], [each.weight for each in parts])
            return Exported(Measurement(value), "tested", (Artifact("plan", "plan.txt", plan.encode()),))
        interval = (float(self.settings["doubt"]), 2.0) if self.settings["doubt"] else ()
        artifacts = (Artifact("plan", "plan.txt", plan.encode()),)
        found = self._cost(program, Candidate(plan))
        return Exported(replace(found, value=found.value * float(self.settings["skew"])), "tested", artifacts, interval)

    def _measured(self, cost):
        value = BASELINE / cost if self.settings["direction"] == "higher" else BASELINE * cost
        return Measurement(value, costs={"size": cost, "time": 1 / cost})

    def _text(self, program):
        if not (program.content or program.path):
            raise BadInput(f"{program.name}: no such benchmark")
        text = (program.content or Path(program.path).read_bytes()).decode()
        if not text.startswith(COLOURS):
            raise BadInput(f"{program.name} is no lock")
        return text.splitlines()[int(program.part)] if program.part else text
