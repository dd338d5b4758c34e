"""Saves and loads a client, as a folder of JSON and safetensors. Loading one runs no code from it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from supersonic.environment.encoder import Encoder
from supersonic.environment.episode import Vector
from supersonic.environment.state import Fitted
from supersonic.learning import client_formats
from supersonic.learning.components import Components
from supersonic.learning.models.policy import Policy
from supersonic.learning.models.prior import Prior
from supersonic.learning.models.scorer import Network
from supersonic.protocol import ActionSet, BadInput
from supersonic.storage.files import read_bytes, read_json, write_bytes
from supersonic.storage.request import Combination
from supersonic.storage.store import Store

FORMAT = 3
MANIFEST = "client.json"
_STATE, _CHOICES, _PRIOR = "state.", "choices.", "prior."


@dataclass(frozen=True)
class Client:
    """A trained optimiser for one task: its policy and learned start, and all else that deploy needs."""

    task: str
    combination: Combination
    settings: Mapping[str, Any]
    """The hyper-parameters."""
    actions: tuple[str, ...]
    """The actions of the network's outputs."""
    starts: tuple[tuple[str, ...], ...]
    """Start candidates, each a list of actions."""
    horizon: int
    """The budget of evaluations per program that it was scored with."""
    features: tuple[str, ...]
    """The names of the task's features when it was trained."""
    state: Fitted
    network: Network
    prior: Prior
    training: Mapping[str, str] = field(default_factory=dict)
    """The digest and name of each program that it was trained or selected on."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    choice_features: tuple[str, ...] = ()
    choice_inputs: Mapping[str, Vector] = field(default_factory=dict)
    """How a choice's features and text are scaled."""
    importance: Mapping[str, float] = field(default_factory=dict)
    """For each input that matters, the share of the policy's decisions that change if it is shuffled."""
    anchored: bool = True
    """Whether a score of 0 stands for leaving things as they are. An earlier format's scores only give an order."""

    @property
    def start(self) -> tuple[str, ...]:
        """The learned start. A client of the first format may have several, the best first."""
        return self.starts[0] if self.starts else ()

    def for_actions(self, action_set: ActionSet, timed: bool) -> "Client":
        """Return the client ready for an action set: anchored, and its starts without what is no longer offered."""
        starts = (tuple(action for action in start if action in action_set.actions) for start in self.starts)
        client = replace(self, starts=tuple(filter(None, starts)))
        if self.anchored:
            return client
        offsets = client_formats.anchoring_offsets(self.network, self.prior, bool(action_set.walk), timed)
        prior = replace(self.prior, usual_scores=self.prior.usual_scores + offsets)
        return replace(client, network=self.network.raised(offsets), prior=prior, anchored=True)

    def policy(self, components: Components, store: Store | None = None) -> Policy:
        state = components.state(self.combination.StatList)(self.state, store)
        return Policy(Encoder(state, self.actions, self.choice_inputs), self.network)

    def save(self, folder: Path) -> None:
        """Write the client. The weights go first, named by their hash, so the folder always holds a whole client."""
        groups = {_STATE: self.state.arrays, _CHOICES: self.choice_inputs, _PRIOR: self.prior.arrays()}
        arrays = {prefix + name: array for prefix, group in groups.items() for name, array in group.items()}
        arrays |= dict(self.network.arrays("scores"))
        weights = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        digest = hashlib.sha256(weights).hexdigest()
        manifest = {
            "format": FORMAT,
            **{name: value for name, value in vars(self).items() if name not in ("choice_inputs", "network", "prior")},
            "combination": self.combination._asdict(),
            "state": self.state.config,
            "policy": {"sha256": digest},
        }
        manifest["files"] = {_weights_file(folder, digest).name: digest, MANIFEST: manifest_digest(manifest)}
        write_bytes(_weights_file(folder, digest), weights)
        write_bytes(folder / MANIFEST, json.dumps(manifest, indent=1).encode() + b"\n")
        for stale in set(folder.glob("weights-*.safetensors")) - {_weights_file(folder, digest)}:
            stale.unlink()

    @classmethod
    def load(cls, folder: Path) -> "Client":
        """Read the client in a client's or a run's folder, and raise `BadInput` if it is damaged."""
        folder = located(folder)
        data = read_json(folder / MANIFEST, "client", FORMAT)
        try:
            file = _weights_file(folder, data["policy"]["sha256"])
            weights = read_bytes(file)
            if hashlib.sha256(weights).hexdigest() != data["policy"]["sha256"]:
                raise ValueError(f"{file.name} does not have the hash that {MANIFEST} gives")
            data, arrays = client_formats.upgraded(data, safetensors.numpy.load(weights))
            state, choices, prior = (
                {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
                for prefix in (_STATE, _CHOICES, _PRIOR)
            )
            actions, network = (
                tuple(data["actions"]),
                Network.from_arrays(arrays, "scores", len(choices.get("mean", ()))),
            )
            if len(network.layers[-1][1]) != len(actions) + 1:
                raise ValueError("its weights are for another number of actions")
            if network.inputs != len(state.get("mean", actions)):
                raise ValueError("its weights do not fit its state")
            return cls(
                combination=Combination(**data["combination"]),
                starts=tuple(map(tuple, data["starts"])),
                state=Fitted(data["state"], state),
                network=network,
                prior=Prior.from_arrays(actions, prior),
                actions=actions,
                features=tuple(data["features"]),
                choice_features=tuple(data["choice_features"]),
                choice_inputs=choices,
                **{name: data[name] for name in ("task", "settings", "horizon", "training", "provenance")},
                importance=data["importance"],
                anchored=data["anchored"],
            )
        except (OSError, LookupError, TypeError, ValueError, AttributeError, safetensors.SafetensorError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise BadInput(f"the client in {folder} is damaged: {reason}") from None


def located(folder: Path) -> Path:
    """Return the client's own folder, given either that or the folder of its run."""
    return folder / "client" if not (folder / MANIFEST).exists() and (folder / "client" / MANIFEST).exists() else folder


def manifest_digest(manifest: Mapping[str, Any]) -> str:
    """Hash everything in a manifest except its file hashes, whatever its key order and spacing."""
    plain = json.loads(json.dumps({name: value for name, value in manifest.items() if name != "files"}))
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _weights_file(folder: Path, digest: str) -> Path:
    return folder / f"weights-{int(digest[:8], 16):08x}.safetensors"
