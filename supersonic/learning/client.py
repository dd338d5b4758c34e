"""Saves and loads a client, as a folder of JSON and safetensors. Loading one runs no code from it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from supersonic.environment.episode import Vector
from supersonic.environment.state import Fitted
from supersonic.learning.models.effects import EFFECTS, EffectModel
from supersonic.learning.models.scorer import Lookahead, Network, Policy
from supersonic.learning.states import tokens
from supersonic.protocol import BadInput
from supersonic.storage.files import read_bytes, read_json, write_bytes
from supersonic.storage.request import Combination

FORMAT = 2
MANIFEST = "client.json"
_STATE, _CHOICES = "state.", "choices."


@dataclass(frozen=True)
class Client:
    """A trained optimiser for one task: its policy, effect model and starts, and all else that deploy needs."""

    task: str
    combination: Combination
    settings: Mapping[str, Any]
    """The hyper-parameters."""
    actions: tuple[str, ...]
    """The actions of the scorer's outputs, the best on average first."""
    starts: tuple[tuple[str, ...], ...]
    """Start candidates, each a list of actions."""
    ranking: tuple[str, ...]
    """All the task's actions, by their mean gain in training."""
    horizon: int
    """The budget of evaluations per program that it was trained for."""
    features: tuple[str, ...]
    """The names of the task's features when it was trained."""
    reward: Mapping[str, Any]
    """The reward's arguments and scaling. Tree search needs them at deploy."""
    state: Fitted
    policy: Policy
    training: Mapping[str, str] = field(default_factory=dict)
    """The digest and name of each program that it was trained or selected on."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    effects: EffectModel | None = None
    """The effect model, whose actions are those of `ranking`."""
    choice_features: tuple[str, ...] = ()
    choice_inputs: Mapping[str, Vector] = field(default_factory=dict)
    """How a choice's features and text are scaled."""

    def save(self, folder: Path) -> None:
        """Write the client. The weights go first, named by their hash, so the folder always holds a whole client."""
        arrays = self.policy.arrays() | {_STATE + name: array for name, array in self.state.arrays.items()}
        arrays |= {_CHOICES + name: array for name, array in self.choice_inputs.items()}
        arrays |= self.effects.arrays() if self.effects else {}
        weights = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        digest = hashlib.sha256(weights).hexdigest()
        manifest = {
            "format": FORMAT,
            **{name: value for name, value in vars(self).items() if name != "choice_inputs"},
            "effects": self.effects and self.effects.errors,
            "combination": self.combination._asdict(),
            "state": self.state.config,
            "policy": {"sha256": digest, "lookahead": self.policy.lookahead and asdict(self.policy.lookahead)},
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
            arrays = safetensors.numpy.load(weights)
            if data["format"] == 1:
                data, arrays = _from_format_1(data, arrays)
            state, choices = (
                {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
                for prefix in (_STATE, _CHOICES)
            )
            width = len(choices.get("mean", ()))
            policy = Policy(Network.from_arrays(arrays, "scores", width))
            if lookahead := data["policy"]["lookahead"]:
                policy = Policy(policy.scores, Network.from_arrays(arrays, "value", width), Lookahead(**lookahead))
            if len(policy.scores.layers[-1][1]) != len(data["actions"]):
                raise ValueError("its weights are for another number of actions")
            effects = EffectModel.from_arrays(data["ranking"], arrays, data["effects"]) if "effects" in arrays else None
            return cls(
                combination=Combination(**data["combination"]),
                starts=tuple(map(tuple, data["starts"])),
                state=Fitted(data["state"], state),
                policy=policy,
                effects=effects,
                actions=tuple(data["actions"]),
                ranking=tuple(data["ranking"]),
                features=tuple(data["features"]),
                choice_features=tuple(data["choice_features"]),
                choice_inputs=choices,
                **{name: data[name] for name in ("task", "settings", "horizon", "reward", "training", "provenance")},
            )
        except (OSError, LookupError, TypeError, ValueError, AttributeError, safetensors.SafetensorError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise BadInput(f"the client in {folder} is damaged: {reason}") from None


def _from_format_1(manifest: dict[str, Any], arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Upgrade a client from format 1.

    That format had its vocabulary as plain words, an input for a focus, no listed choices, and fewer effect bins.
    """
    manifest, arrays = manifest | {"choice_features": [], "effects": {}}, dict(arrays)
    if manifest["combination"]["StatList"] in ("Word2vec", "Doc2vec"):
        manifest["state"] = {"hashes": tokens.hashes(manifest["state"]["words"])}
    for name in {"scores.0.weight", "value.0.weight"} & arrays.keys():
        arrays[name] = arrays[name][:, :-1]
    if "effects" in arrays:
        margin = (len(EFFECTS) - arrays["effects"].shape[1]) // 2
        arrays["effects"] = np.pad(arrays["effects"], ((0, 0), (margin, margin)))
    return manifest, arrays


def located(folder: Path) -> Path:
    """Return the client's own folder, given either that or the folder of its run."""
    return folder / "client" if not (folder / MANIFEST).exists() and (folder / "client" / MANIFEST).exists() else folder


def manifest_digest(manifest: Mapping[str, Any]) -> str:
    """Hash everything in a manifest except its file hashes, whatever its key order and spacing."""
    plain = json.loads(json.dumps({name: value for name, value in manifest.items() if name != "files"}))
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _weights_file(folder: Path, digest: str) -> Path:
    return folder / f"weights-{int(digest[:8], 16):08x}.safetensors"
