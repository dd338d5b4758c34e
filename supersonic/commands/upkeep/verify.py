"""Checks a saved client against its manifest, and loads it."""

import os
from pathlib import Path

import numpy as np

from supersonic.commands.preflight import Check
from supersonic.learning.client import FORMAT, MANIFEST, Client, located, manifest_digest
from supersonic.protocol import BadInput
from supersonic.storage.files import digest, read_bytes, read_json

_REMEDY = "Copy the client again from where it came."


def verify(client: str | os.PathLike[str]) -> list[Check]:
    """Check a client. `client` is its folder, or a run's. The hashes show damage and edits, and not who made it."""
    folder = located(Path(client))
    manifest = read_json(folder / MANIFEST, "client", FORMAT)
    files, checks = manifest.get("files"), []
    if not (isinstance(files, dict) and MANIFEST in files):
        return [Check(MANIFEST, False, "the hashes of its files", "none", _REMEDY)]
    for name, expected in files.items():
        if name == MANIFEST:
            actual = manifest_digest(manifest)
        elif name in os.listdir(folder):
            actual = digest(read_bytes(folder / name))
        else:
            actual = "no such file"
        checks.append(Check(name, actual == expected, str(expected), actual, _REMEDY))
    return [*checks, _check_loading(folder)]


def _check_loading(folder: Path) -> Check:
    try:
        client = Client.load(folder)
        ok = bool(np.isfinite(client.network.flat()).all())
        toolchain, score = (client.provenance.get(name) for name in ("toolchain", "validation"))
        actual = (
            f"{client.combination} for {client.task}, trained on {len(client.training)} programs with {toolchain}, "
            f"validation {score:.4f}" if score else f"{client.combination} for {client.task}, not yet scored"
        )  # fmt: skip
        actual = actual if ok else "scores that are not finite"
    except (BadInput, ValueError) as error:
        ok, actual = False, str(error)
    return Check("loads", ok, "a client that scores its actions", actual, _REMEDY)
