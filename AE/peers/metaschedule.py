"""MetaSchedule's evolutionary search with its XGBoost model.

This is the loop of its own task scheduler, with the task as builder and runner. Its model is trained after every
batch, where by default it would wait for 100 trials.
"""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm.s_tir import meta_schedule as ms

from AE.peers.space import Judge
from supersonic.deploy.methods import Method
from supersonic.environment.evaluator import Subject
from supersonic.environment.problem import RealProblem
from supersonic_tasks.tvm.lowering import modules
from supersonic_tasks.tvm.metaschedule.decisions import TRACE, Plan
from supersonic_tasks.tvm.metaschedule.sketches import DesignSpace
from supersonic_tasks.tvm.programs.workload import Workload
from supersonic_tasks.tvm.service import TvmTask
from supersonic_tasks.tvm.worker import jobs

BATCH = 16
TRIALS = 10**6
"""The problem's budget ends it, and not its own."""


def method(subject: Subject, settings: Mapping[str, str], batch: int = BATCH, from_starts: bool = True) -> Method:
    """With `from_starts`, its database and its model begin with the task's starts."""
    import tvm.s_tir.tensor_intrin  # Now, so that its 13 s are not on the clock.

    logging.getLogger("tvm").setLevel(logging.WARNING)
    task = TvmTask(settings)
    operator, threads = task.operator(subject.program), int(task.settings["threads"])
    assert isinstance(operator, Workload)
    module, target = tvm.ir.load_json((operator.folder / jobs.MODULE).read_text()), modules.host(threads)
    starts, design = [Plan.parse(each.plan) for each in subject.opened.starts], DesignSpace(module, target)
    arguments = ms.arg_info.ArgInfo.from_prim_func(module["main"])

    def search(problem: RealProblem, rng: np.random.Generator) -> None:
        seed = int(rng.integers(1, 2**31))
        np.random.seed(seed)
        context = ms.TuneContext(
            module,
            target=target,
            space_generator="post-order-apply",
            search_strategy=ms.search_strategy.EvolutionarySearch(),
            rand_state=seed,
            num_threads=threads,
        )
        database, judge = ms.database.MemoryDatabase(), Judge(problem)
        workload = database.commit_workload(module)
        model = ms.cost_model.XGBModel(num_warmup_samples=batch, num_tuning_cores=threads)

        def learn(candidates: Sequence[Any], plans: Sequence[Plan]) -> list[Any]:
            results = []
            for candidate, plan in zip(candidates, plans, strict=True):
                seconds = judge(plan.text()) * subject.opened.baseline.value / 1000
                if math.isfinite(seconds):
                    record = ms.database.TuningRecord(candidate.sch.trace, workload, [seconds], target, arguments)
                    database.commit_tuning_record(record)
                results.append(ms.runner.RunnerResult(*(([seconds], None) if seconds < math.inf else (None, "failed"))))
            model.update(context, candidates, results)
            return results

        context.pre_tuning(TRIALS, batch, database=database, cost_model=model)
        if from_starts:
            learn([ms.MeasureCandidate(design.schedule(*operator.for_tvm(one)), arguments) for one in starts], starts)
        while candidates := context.generate_measure_candidates():
            plans = [replace(starts[0], sketch=TRACE, values={"trace": _trace(each.sch)}) for each in candidates]
            context.notify_runner_results(candidates, learn(candidates, plans))

    return Method(search)


def _trace(schedule: Any) -> Any:
    return json.loads(json.dumps(schedule.trace.as_json(remove_postproc=True), default=lambda each: each.value))
