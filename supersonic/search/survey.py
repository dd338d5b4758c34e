"""The survey: the programs of a search, their folds, and the real transitions that all its trials learn from."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from supersonic.deploy.context import CommandContext, threads
from supersonic.deploy.monitor import Monitor
from supersonic.environment.evaluator import Subject
from supersonic.environment.problem import Budget
from supersonic.learning.collecting import Surveyor
from supersonic.learning.training.experience import Experience, Situation, Sweep, Transition
from supersonic.protocol import Candidate, Choice, Measurement, Observation, Opened, Program
from supersonic.storage import limits
from supersonic.storage.files import interpreting, read_json, write_json
from supersonic.storage.request import SearchRequest
from supersonic.storage.run import Run

TIME_SHARE = 0.4
"""The survey gets this share of a search's time budget."""
VALIDATION, CHEAP_VALIDATION = 8, 48
"""How many programs score a trial by default, and how many if evaluations are cheap."""
FORMAT = 3
FILE = "survey.json"


@dataclass(frozen=True)
class Split:
    """One fold, as the digests of its programs."""

    training: tuple[str, ...]
    validation: tuple[str, ...]


@dataclass(frozen=True)
class Survey:
    subjects: Mapping[str, Subject]
    """The opened programs, by digest."""
    folds: tuple[Split, ...]
    """Every trial is scored on the first, whose validation programs the survey leaves alone."""
    experience: Mapping[str, Experience]
    """The transitions, by action set."""

    def collect(self, run: Run, context: CommandContext, request: SearchRequest, deadline: float) -> Self:
        """Collect transitions on the first fold's training programs, and save the survey in the run."""
        evaluator, effort, experience = context.evaluator, request.effort, {}
        action_sets = {each.name: each for each in map(evaluator.description.action_set, request.space.actions)}
        training = [self.subjects[digest] for digest in self.folds[0].training]
        seconds, count = (deadline - time.time()) * TIME_SHARE, len(action_sets)
        monitor = Monitor(run, context, "survey", effort.survey * count, time.time() + seconds)
        with monitor, threads(context.jobs) as pool:
            for name, action_set in action_sets.items():
                surveyor = Surveyor(evaluator, action_set, pool, effort.seed, monitor.advance)
                edits = not (action_set.walk or action_set.searches)
                given = tuple(each for each in request.start if edits and each in action_set.actions)
                experience[name] = surveyor.survey(
                    training, Budget(effort.survey, time.time() + seconds / count), given
                )
        survey = replace(self, experience=experience)
        survey.save(run.folder)
        return survey

    def save(self, folder: Path) -> None:
        subjects = {digest: asdict(each) for digest, each in self.subjects.items()}
        for subject in subjects.values():
            del subject["program"]["content"]
        experience = {
            name: {
                "sweeps": list(map(Sweep.to_json, each.sweeps)),
                "cheap": each.cheap,
                "given": each.given,
                "dropped": each.dropped,
            }
            for name, each in self.experience.items()
        }
        content = {"subjects": subjects, "folds": list(map(asdict, self.folds)), "experience": experience}
        write_json(folder / FILE, {"format": FORMAT, **content}, indent=None)

    @classmethod
    def load(cls, folder: Path) -> Self:
        data = read_json(folder / FILE, "finished survey", FORMAT, limits.FILE_BYTES)
        with interpreting(folder / FILE):
            return cls._from_json(data)

    @classmethod
    def _from_json(cls, data: Mapping[str, Any]) -> Self:
        subjects = {digest: _subject(each) for digest, each in data["subjects"].items()}
        blank, experience = Experience.of(subjects.values()), {}
        for name, each in data["experience"].items():
            sweeps = _from_format_1(each, blank) if data["format"] == 1 else tuple(map(Sweep.from_json, each["sweeps"]))
            given, dropped = (tuple(each.get(key, ())) for key in ("given", "dropped"))
            experience[name] = Experience(sweeps, blank.opened, each.get("cheap", False), given, dropped)
        splits = tuple(Split(tuple(each["training"]), tuple(each["validation"])) for each in data["folds"])
        return cls(subjects, splits, experience)

    def actions(self) -> set[str]:
        """Return the names of the actions that the survey took."""
        return {step.choice.action for each in self.experience.values() for step in each.transitions()}

    def trainable(self, fold: int) -> bool:
        """Return whether the survey reached any of a fold's training programs."""
        return all(each.only(self.folds[fold].training).sweeps for each in self.experience.values())


def _from_format_1(rounds: Mapping[str, Any], blank: Experience) -> tuple[Sweep, ...]:
    """Convert format 1, whose sweeps had no choices, and had situations only for some kinds of action."""
    numbered = [
        (number, each) for number, name in enumerate(("first", "between", "second")) for each in rounds.get(name, ())
    ]
    sweeps = []
    for number, sweep in numbered:
        taken = sweep["recording"]["transitions"]
        seen = [each["observation"] for each in sweep.get("situations", ())]
        situations = [Situation(Observation(each["text"], tuple(each["features"]))) for each in seen]
        situations = situations or [Situation(Observation("", blank.opened[sweep["program"]].features))]
        steps = zip(taken, sweep.get("steps") or [(0, 0)] * len(taken), strict=True)
        transitions = (Transition(Choice(each["action"]), each["ratio"], each["costs"], *ends) for each, ends in steps)
        sweeps.append(Sweep(sweep["program"], number, tuple(situations), tuple(transitions)))
    return tuple(sweeps)


def _subject(data: Mapping[str, Any]) -> Subject:
    opened, seen = data["opened"], data["opened"]["observation"]
    parts = {
        "baseline": Measurement(**opened["baseline"]),
        "start": opened.get("start") and Measurement(**opened["start"]),
        "starts": tuple(Candidate(each["plan"]) for each in opened["starts"]),
        "observation": Observation(seen["text"], tuple(seen["features"])),
        "parts": (),
    }
    return Subject(Program(**data["program"]), Opened(**opened | parts))
