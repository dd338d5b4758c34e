"""What a Ray worker keeps from trial to trial."""

import contextlib
import functools
import os
import platform
from dataclasses import replace

from supersonic.environment.encoder import Encoder
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.learning.training.outcomes import Outcomes
from supersonic.protocol import BadInput, MachineFault
from supersonic.search.ray import cleanup
from supersonic.search.ray.program_files import unpacked_path
from supersonic.search.setup import TrialSetup
from supersonic.storage.provenance import processor


class Worker:
    """Holds the worker's own task service, the programs that it opened, and each fold's encoded outcomes."""

    def __init__(self, setup: TrialSetup) -> None:
        self.setup, self._root = setup, None
        spec, expected = setup.request.task, setup.request.provenance
        with contextlib.ExitStack() as stack:
            if setup.files and not (os.path.isdir(spec.directory) and setup.files.are_here()):
                self._root = stack.enter_context(cleanup.temporary_folder(0))
                setup.files.unpack(self._root)
                spec = replace(spec, directory=unpacked_path(spec.directory, self._root))
                spec = replace(spec, task=unpacked_path(spec.task, self._root))  # A task's file has an absolute path.
                os.makedirs(spec.directory, exist_ok=True)
            try:
                self.evaluator = stack.enter_context(Evaluator(spec, setup.cache))
            except BadInput as error:
                raise _unfit(str(error)) from None
            description = self.evaluator.description
            if description.toolchain != expected["toolchain"]:
                raise _unfit(f"it has {description.toolchain}, and the run {expected['toolchain']}")
            if expected.get("code", description.code) != description.code:
                raise _unfit("its copy of the task's code differs from the one that the run began with")
            if description.timed and processor() != expected["processor"]:
                raise _unfit(f"its timings are of {processor()}, and the run's of {expected['processor']}")
            self.close = stack.pop_all().close
        self.outcomes, self.subject = functools.cache(self._fit), functools.cache(self._open)

    def _fit(self, state_name: str, fold: int, actions: str) -> Outcomes:
        """Fit a state to the survey of a fold's training programs, and encode its outcomes."""
        setup, action_set = self.setup, self.evaluator.description.action_set(actions)
        experience = setup.survey.experience[action_set.name].only(setup.survey.folds[fold].training)
        kind = setup.components.state(state_name)
        state = kind.fit(experience.observations(), setup.request.space.bert_model, self.evaluator.store)
        names = self.evaluator.description.choice_features
        return Outcomes(experience, Encoder.fit(state, action_set.actions, experience.choices(), names), action_set)

    def _open(self, digest: str) -> Subject:
        """Open a program again on this machine, so that candidates are compared with a baseline from the same one."""
        program = self.setup.survey.subjects[digest].program
        if self.setup.files:  # On another node the digest may differ, since it may depend on a path or the machine.
            path = unpacked_path(program.path, self._root) if self._root else program.path
            program = replace(program, digest="", path=path)
        try:
            return self.evaluator.open(program)
        except BadInput as error:
            raise _unfit(str(error)) from None


def _unfit(reason: str) -> MachineFault:
    return MachineFault(f"a worker on {platform.node()} cannot score trials: {reason}")
