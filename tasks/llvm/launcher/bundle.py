"""Packs `supersonic-cc` into one executable file, so that a build machine needs nothing but Python and LLVM."""

import functools

from supersonic.protocol import Artifact
from supersonic_tasks.common import zip_application

FILE = "supersonic-cc"


@functools.cache
def artifact() -> Artifact:
    return Artifact("launcher", FILE, zip_application.packed(FILE, "supersonic_tasks.llvm.launcher.cli"))
