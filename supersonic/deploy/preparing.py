"""Loads a client, checks that it suits the task, and makes it or a plain method ready to deploy."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from supersonic.deploy import guided, methods
from supersonic.deploy.default_client import default_client
from supersonic.deploy.methods import Method
from supersonic.deploy.progress import Progress
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.client import MANIFEST, Client, located
from supersonic.learning.components import Components
from supersonic.protocol import ActionSet, BadInput
from supersonic.protocol.errors import some
from supersonic.protocol.values import DEFAULT_ACTIONS
from supersonic.storage.files import digest
from supersonic.storage.request import MethodChoice

EVALS = 30
PLAIN = {"random": methods.random, "greedy": methods.greedy, "genetic": methods.genetic}
METHODS = ("client", "prior", *PLAIN, "ranked", "untrained")


@dataclass(frozen=True)
class PreparedMethod:
    """A method that is ready to run, with what result.json says of it."""

    name: str
    method: Method
    action_set: ActionSet
    client: Mapping[str, Any] | None = None
    """Its client's origin, folder, combination and hash, and any actions of it that the task has withdrawn."""
    training: Collection[str] = ()
    """The digests of the programs that its client was trained or selected on."""
    bert_model: str = ""

    @property
    def usual_evals(self) -> int:
        """The default budget. A method that measures every step gets enough for the start and one whole walk."""
        return max(EVALS, self.action_set.walk + 1) if self.name in (*PLAIN, "ranked") else EVALS


def prepare(evaluator: Evaluator, asked: MethodChoice, components: Components, shipped: str = "") -> PreparedMethod:
    """`shipped` is the client that a program asks for, in place of the one that its task names."""
    description, name = evaluator.description, asked.method
    description = replace(description, client=shipped) if shipped and not asked.actions else description
    if name in PLAIN:
        return PreparedMethod(name, Method(PLAIN[name]), description.action_set(asked.actions or DEFAULT_ACTIONS))
    if asked.client:
        origin, folder = asked.client.get("origin", "given"), Path(asked.client["folder"])
    elif default := default_client(description):
        origin, folder = default
    else:
        raise BadInput(f"no client ships with task '{description.name}': give --client, or --method random")
    client = Client.load(folder)
    if client.task != description.name:
        raise BadInput(f"the client in {folder} is for task '{client.task}', not '{description.name}'")
    # Which set is the first can depend on the task's options, so one with just the client's actions is preferred.
    known = (each for each in description.action_sets if each.actions == client.actions)
    action_set = description.action_set(client.combination.ActList)
    action_set = next(known, action_set) if action_set.actions != client.actions else action_set
    if asked.actions and description.action_set(asked.actions) != action_set:
        raise BadInput(f"the client in {folder} knows the action set '{action_set.name}', not '{asked.actions}'")
    about: dict[str, Any] = {"origin": origin, "folder": str(folder.absolute()), "policy": client.combination._asdict()}
    about["sha256"] = digest((located(folder) / MANIFEST).read_bytes())
    named = {*client.actions, *(action for start in client.starts for action in start)}
    if origin != "shipped" and (withdrawn := sorted(named & description.withdrawn.keys())):
        about["withdrawn"] = withdrawn
    client = client.for_actions(action_set, description.timed)
    if name in ("ranked", "prior"):
        method = methods.ranked(client.prior, client.start) if name == "ranked" else guided.by_prior(client)
        return PreparedMethod(name, method, action_set, about, client.training)
    # A task may add features after those that it had.
    chosen_by = description.choice_features[: len(client.choice_features)]
    other_choices = client.choice_inputs and client.choice_features != chosen_by
    other_features = client.features != description.features[: len(client.features)]
    if other_choices or (client.combination.StatList == "Features" and other_features):
        raise BadInput(f"the client in {folder} was trained on other features than the task now has: train it again")
    policy = client.policy(components, evaluator.store)
    model = client.state.config["model"] if client.combination.StatList == "Bert" else ""
    if name == "untrained":
        return PreparedMethod(name, guided.untrained(policy, asked.seed), action_set, about, bert_model=model)
    return PreparedMethod(name, guided.by_client(client, policy), action_set, about, client.training, model)


def warn_of_withdrawn(progress: Progress, *prepared: PreparedMethod) -> None:
    """Say in one line which withdrawn actions a command's clients go without."""
    if names := sorted({name for each in prepared if each.client for name in each.client.get("withdrawn", ())}):
        progress.say(
            f"warning: the client names withdrawn actions, and works without them: {some(names, 5)}. "
            "`supersonic list TASK` says why."
        )
