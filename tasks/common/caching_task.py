"""The base of the compiler tasks: it keeps opened programs, and notices when a program's file has changed."""

import functools
import threading
from abc import abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from supersonic.protocol import BadInput, Program, Task

Loaded = TypeVar("Loaded")


class CachingTask(Task, Generic[Loaded]):
    """A task that loads each program once, and keeps those that it used last."""

    open_programs = 128

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        self._cached = functools.lru_cache(self.open_programs)(self.load)
        self._loading: WeakValueDictionary[Program, threading.Lock] = WeakValueDictionary()
        self._loading_lock = threading.Lock()

    @abstractmethod
    def load(self, program: Program) -> Loaded:
        """Read and prepare a program, as `cache_key` names it."""

    @abstractmethod
    def digest_of(self, loaded: Loaded, program: Program) -> str:
        """Return the digest that `open` gives for the program."""

    def forget(self) -> None:
        self._cached.cache_clear()

    def cache_key(self, program: Program) -> Program:
        """Return the program with only the fields that loading depends on."""
        return Program(program.name, program.path, program.content)

    def loaded(self, program: Program) -> Loaded:
        """Return the loaded program. Raise `BadInput` if it is no longer what the caller opened."""
        key = self.cache_key(program)
        with self._loading_lock:
            lock = self._loading.setdefault(key, threading.Lock())
        with lock:  # Two threads that ask at once would both load it.
            loaded = self._cached(key)
        if program.digest and program.digest != self.digest_of(loaded, program):
            raise BadInput(f"{program.name} has changed since it was opened")
        return loaded
