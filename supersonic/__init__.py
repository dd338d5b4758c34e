"""SuperSonic finds, tunes and deploys the reinforcement-learning agent that suits a compiler task.

The names here, `supersonic.protocol` and `supersonic.policy_definition.policy_define.SuperOptimizer` are the
public interface. Each is imported on first use, so that the command line and task services start quickly.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from supersonic.commands.demo import demo_run as demo_run
    from supersonic.commands.deploy import deploy as deploy
    from supersonic.commands.export import export as export
    from supersonic.commands.export import load_policy as load_policy
    from supersonic.commands.listing import list as list
    from supersonic.commands.make_env import make_env as make_env
    from supersonic.commands.run import run as run
    from supersonic.commands.search import search as search
    from supersonic.commands.serve import check_task as check_task
    from supersonic.commands.tune import tune as tune
    from supersonic.commands.upkeep.audit import audit as audit
    from supersonic.commands.upkeep.clean import clean as clean
    from supersonic.commands.upkeep.doctor import doctor as doctor
    from supersonic.commands.upkeep.promote import promote as promote
    from supersonic.commands.upkeep.resume import resume as resume
    from supersonic.commands.upkeep.status import status as status
    from supersonic.commands.upkeep.verify import verify as verify
    from supersonic.environment.episode import Gain as Gain
    from supersonic.learning.algorithms.base import Algorithm as Algorithm
    from supersonic.learning.training.knobs import Knob as Knob
    from supersonic.policy_definition.policy_define import SuperOptimizer as SuperOptimizer
    from supersonic.protocol import BadInput as BadInput
    from supersonic.protocol import SuperSonicError as SuperSonicError
    from supersonic.protocol import Task as Task
    from supersonic.report.writing import write_report as write_report

_HOMES = {
    "Algorithm": "learning.algorithms.base",
    "BadInput": "protocol",
    "Gain": "environment.episode",
    "Knob": "learning.training.knobs",
    "SuperOptimizer": "policy_definition.policy_define",
    "SuperSonicError": "protocol",
    "Task": "protocol",
    "audit": "commands.upkeep.audit",
    "check_task": "commands.serve",
    "clean": "commands.upkeep.clean",
    "demo_run": "commands.demo",
    "deploy": "commands.deploy",
    "doctor": "commands.upkeep.doctor",
    "export": "commands.export",
    "list": "commands.listing",
    "load_policy": "commands.export",
    "make_env": "commands.make_env",
    "promote": "commands.upkeep.promote",
    "resume": "commands.upkeep.resume",
    "run": "commands.run",
    "search": "commands.search",
    "status": "commands.upkeep.status",
    "tune": "commands.tune",
    "verify": "commands.upkeep.verify",
    "write_report": "report.writing",
}
__all__ = [name for name in _HOMES if name != "list"]  # A star import must not hide the built-in.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'supersonic' has no attribute '{name}'")
    return getattr(importlib.import_module(f"supersonic.{_HOMES[name]}"), name)


def __dir__() -> Any:
    return sorted({*globals(), *_HOMES})


class _Package(ModuleType):
    """Keeps `supersonic.deploy` and `supersonic.search` the functions, though two subpackages have those names."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _HOMES and isinstance(value, ModuleType)):  # Python sets a subpackage here as it imports it.
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
