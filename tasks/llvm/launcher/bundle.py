"""Packs `supersonic-cc` into one file of source, so that a build machine needs nothing but Python and LLVM."""

import functools

from supersonic.protocol import Artifact
from supersonic_tasks.common import source_application

FILE = "supersonic-cc"


@functools.cache
def artifact() -> Artifact:
    return Artifact("launcher", FILE, source_application.joined(FILE, "supersonic_tasks.llvm.launcher.cli"))
