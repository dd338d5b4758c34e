"""Checks that every node of a cluster can score a run's trials, before the first is sent to one."""

import contextlib
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from supersonic.protocol import SuperSonicError
from supersonic.search.setup import TrialSetup
from supersonic.search.worker import Worker


@ray.remote(num_cpus=0, max_calls=1)
def _why_unfit(setup: TrialSetup) -> str:
    try:
        with contextlib.closing(Worker(setup)) as worker:
            for program in setup.programs_for_workers():
                worker.subject(program.digest)
    except (SuperSonicError, OSError) as error:
        return str(error)
    return ""


def probe_nodes(setup: Any) -> int:
    """Raise unless every node can work with this reference to a `TrialSetup`. Return how many nodes there are."""
    nodes = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]
    if not nodes:
        raise SuperSonicError("the cluster has no node with a processor for trials")
    places = (NodeAffinitySchedulingStrategy(each["NodeID"], soft=False) for each in nodes)
    answers = [_why_unfit.options(scheduling_strategy=place).remote(setup) for place in places]
    for node, answer in zip(nodes, answers, strict=True):
        try:
            reason = ray.get(answer)
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1]
        if reason:
            raise SuperSonicError(f"the node at {node['NodeManagerAddress']} is not fit for this run: {reason}")
    return len(nodes)
