"""Runs a command's stages of trials. It starts Ray only when there is a trial to run, and keeps it for later stages."""

import contextlib
import functools
from typing import TYPE_CHECKING

from supersonic.deploy.context import CommandContext
from supersonic.deploy.monitor import Monitor
from supersonic.search.ray import launcher
from supersonic.search.setup import TrialSetup
from supersonic.search.trial_queue import Stage, TrialQueue
from supersonic.storage.journal import Trial
from supersonic.storage.run import Run

if TYPE_CHECKING:
    from supersonic.search.ray_tune import Tuner


class TrialRunner(contextlib.ExitStack):
    """Use it in a `with` statement, whose end stops Ray."""

    def __init__(self, run: Run, setup: TrialSetup, context: CommandContext) -> None:
        super().__init__()
        self.run, self.setup, self.context = run, setup, context

    def run_stage(self, stage: Stage) -> list[Trial]:
        """Do what is left of a stage. Return all its trials, including those of the commands that this one resumes."""
        queue = TrialQueue(self.run, self.setup, stage)
        queue.check_leaders()
        if not queue.closed:
            if queue.pending and not queue.out_of_time:
                self._run_queue(queue)
            queue.close()
            queue.check_leaders()
        while queue.pending:  # A leader's checkpoint is damaged, so it is trained again.
            self._run_queue(queue)
            queue.check_leaders()
        return queue.trials()

    def _run_queue(self, queue: TrialQueue) -> None:
        with Monitor(self.run, self.context, queue.stage.name, queue.stage.trials, queue.stage.deadline) as monitor:
            queue.report_to(monitor)
            self._tuner.run(queue)

    @functools.cached_property
    def _tuner(self) -> "Tuner":
        address, jobs = self.context.execution.ray_address, self.context.jobs
        scratch = self.enter_context(launcher.existing_ray(address) if address else launcher.local_ray(jobs))
        from supersonic.search.node_check import probe_nodes
        from supersonic.search.ray_tune import Tuner

        if not address:
            return Tuner(self.setup, scratch, jobs)
        tuner = Tuner(self.setup.for_cluster(), scratch, self.context.execution.jobs)
        self.run.journal.event("cluster", f"{probe_nodes(tuner.setup)} nodes at {address}")
        return tuner
