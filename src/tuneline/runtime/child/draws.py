"""Random numbers: each task draws its own, and draws them again if the script or the search has a seed."""

import functools
import operator
import pickle
import random
import sys
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tuneline.runtime.child.import_hooks import after_import

# Where each library keeps the generator behind functions such as `random.gauss`.
_SHARED = {"random": "_inst", "numpy.random": "mtrand._rand", "torch": "default_generator"}
_KINDS = {"random": ["Random"], "numpy.random": ["Generator", "RandomState"], "torch": ["Generator"]}

_unpickled: list[Any] = []
_first_seen: dict[str, int] = {}  # A reused worker imports once, so only its first task sees these states.


@dataclass
class Draws:
    """What a run's draws follow from: its `seed`, or else how the script's generators stood."""

    seed: int | None = None
    states: dict[str, int] = field(default_factory=dict)  # By library; "own" for those in the pickle.
    entropy: int = field(default_factory=lambda: random.SystemRandom().getrandbits(64))
    submission: int = 0  # Two submissions from one state must not draw the same.

    def before_import(self) -> None:
        """What a module draws as it is imported, such as a split of the data, is the same in all tasks."""
        _unpickled.clear()
        for library in _SHARED:
            origin = self.states.get(library, self.entropy) if self.seed is None else self.seed
            after_import(library, functools.partial(_seed_library, library, _mixed(library, origin)))

    def before_call(self, index: int, attempt: int, namespaces: Iterable[Mapping[str, Any]]) -> None:
        """Seed the libraries, and the user's own generators. A task's hosts draw alike, as SPMD needs."""

        def number(name: str, state: int) -> int:
            origin = (state, self.submission) if self.seed is None else self.seed
            return (_mixed(name, origin, attempt) + index) % 2**32

        def seed_library(library: str) -> None:
            state = _first_seen.setdefault(library, state_of(shared_generator(library)))
            _seed_library(library, number(library, state))

        for library in _SHARED:
            after_import(library, functools.partial(seed_library, library))
        after_import(
            "tensorflow", lambda: sys.modules["tensorflow"].random.set_seed(number("tf", self.entropy))
        )
        if keras := sys.modules.get("keras.src.backend.common.global_state"):
            for name in ("global_random_seed", "global_seed_generator"):
                keras.set_global_attribute(name, None)  # Keras then takes its seeds from `random`.

        kinds, done = generator_kinds(), {id(each) for each in (*_unpickled, *_shared().values())}
        for position, generator in enumerate(_unpickled):
            _seed(generator, number(str(position), self.states.get("own", self.entropy)))
        for namespace in namespaces:
            for key, value in list(namespace.items()):
                if type(value) in kinds and id(value) not in done:
                    done.add(id(value))
                    name = f"{namespace.get('__name__')}.{key}"
                    _seed(value, number(name, _first_seen.setdefault(name, state_of(value))))


def forget_states() -> None:
    _first_seen.clear()


def generator_kinds() -> set[type]:
    return {
        getattr(sys.modules[name], kind) for name in _KINDS if name in sys.modules for kind in _KINDS[name]
    }


def shared_generator(library: str) -> Any:
    __import__(library)
    return operator.attrgetter(_SHARED[library])(sys.modules[library])


def library_of(generator: object) -> str | None:
    """The library whose shared generator this is."""
    return next((library for library, shared in _shared().items() if shared is generator), None)


def library_states() -> dict[str, int]:
    return {library: state_of(generator) for library, generator in _shared().items()}


def state_of(generator: Any) -> int:
    """A checksum of a generator's state, which stays as it is."""
    state = generator.get_state().tolist() if hasattr(generator, "manual_seed") else generator.__reduce__()
    return zlib.crc32(pickle.dumps(state))


def without_state(generator: Any) -> tuple[Any, ...]:
    """How to pickle a generator that each task seeds."""
    if hasattr(generator, "bit_generator"):
        return blank_generator, (type(generator), type(generator.bit_generator))
    return blank_generator, (type(generator), getattr(generator, "device", None))


def blank_generator(kind: type, basis: Any) -> Any:
    _unpickled.append(kind() if basis is None else kind(basis() if isinstance(basis, type) else basis))
    return _unpickled[-1]


def _shared() -> dict[str, Any]:
    return {library: shared_generator(library) for library in _SHARED if library in sys.modules}


def _mixed(*parts: object) -> int:
    return zlib.crc32(ascii(parts).encode())


def _seed_library(library: str, number: int) -> None:
    _seed(sys.modules[library], number)  # The module's function, which in PyTorch seeds the GPUs too.


def _seed(generator: Any, number: int) -> None:
    if hasattr(generator, "manual_seed"):
        generator.manual_seed(number)
    elif hasattr(generator, "seed"):
        generator.seed(number)
    else:
        generator.bit_generator.state = type(generator.bit_generator)(number).state
