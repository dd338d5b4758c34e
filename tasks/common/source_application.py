"""Joins some of our modules into one Python file that runs without SuperSonic, and that a reviewer can read."""

from supersonic_tasks.common import zip_application

_HEAD = '''#!/usr/bin/env python3
"""{name}, with all of SuperSonic that it needs. Each of its files stands below, unchanged, under its path."""

import sys
from importlib.machinery import ModuleSpec

if sys.version_info < (3, 11):
    sys.exit("{name}: Python 3.11 or newer is needed")

FILES = {{}}


class Importer:
    """Imports modules from FILES."""

    def find_spec(self, name, path, target=None):
        for file in (name.replace(".", "/") + end for end in ("/__init__.py", ".py")):
            if file in FILES:
                spec = ModuleSpec(name, self, origin=file, is_package=file.endswith("__init__.py"))
                spec.has_location = True
                return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(compile(FILES[module.__file__], module.__file__, "exec"), vars(module))

    def get_data(self, file):
        return FILES[file].encode()

'''
_QUOTES = "'" * 3


def joined(name: str, module: str) -> bytes:
    """Return a program that runs a module's `main`."""
    text = _HEAD.format(name=name)
    for path, content in sorted(zip_application.needed_by(module).items()):
        if _QUOTES in (source := content.decode()):
            raise ValueError(f"{path} cannot be quoted")
        text += f'\nFILES["{path}"] = r{_QUOTES}{source}{_QUOTES}\n'
    return f"{text}\nsys.meta_path.insert(0, Importer())\nfrom {module} import main\n\nmain()\n".encode()
