"""How a record is written and read, whatever format it has."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tuneline.errors import NotFound, SetupError
from tuneline.outcomes import Outcome, Reason, State
from tuneline.store import Store

FORMAT = 2


def damaged(uri: str) -> SetupError:
    message = f"{uri} is damaged, or is not tuneline's. Restore it, or remove its folder."
    return SetupError(message, reason="DamagedRecord")


class Model(BaseModel):
    # Schemas are built on first use: most commands touch two or three of them.
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")


class Record(Model):
    """A model that is stored under a key of its own."""

    format: int = FORMAT

    def to_bytes(self) -> bytes:
        # json, unlike pydantic's writer, keeps the lone surrogates of a non-UTF-8 argument.
        return json.dumps(self.model_dump() | {"format": FORMAT}, separators=(",", ":")).encode()

    def write(self, store: Store, key: str, *, durable: bool = False) -> None:
        store.put(key, self.to_bytes(), durable=durable)

    def create(self, store: Store, key: str, *, durable: bool = False) -> bool:
        """Store the record unless the key is taken; return whether it was stored."""
        return store.create(key, self.to_bytes(), durable=durable)

    def settle(self, store: Store, key: str, *, durable: bool = False) -> Self:
        """Store the record unless the key is taken; return the one that came first."""
        return self if self.create(store, key, durable=durable) else self.read(store, key) or self

    @classmethod
    def read(cls, store: Store, key: str) -> Self | None:
        """The record at a key, or None if there is none."""
        try:
            return cls.from_bytes(store.get(key), store.uri(key))
        except NotFound:
            return None

    @classmethod
    def from_bytes(cls, data: bytes, uri: str) -> Self:
        try:
            fields = json.loads(data)
            if fields["format"] <= FORMAT:
                return cls.model_validate(cls._from_format_1(fields) if fields["format"] == 1 else fields)
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise damaged(uri) from None
        raise SetupError(
            f"{uri} has format {fields['format']}, written by a newer tuneline; this one reads "
            f"up to format {FORMAT}. Upgrade tuneline.",
            reason="NewerFormat",
        )

    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Migrate what was read. What is stored stays as it is."""
        return fields


class Standing(Model):
    """The fields in which a record holds an `Outcome`."""

    state: State = State.PENDING
    reason: Reason | None = None
    message: str = ""

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.state, self.reason, self.message)

    @outcome.setter
    def outcome(self, outcome: Outcome) -> None:
        self.state, self.reason, self.message = outcome.state, outcome.reason, outcome.message


class Marker(Record):
    """A moment and a cause: a request to cancel, or the expiry of a lease."""

    time: float
    reason: Reason | None = None
    message: str = ""
