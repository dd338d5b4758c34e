"""Dataclasses to protobuf bytes and back, matched by name, so that a new field needs no code here."""

import dataclasses
from typing import Any

from google.protobuf.message import Message

from supersonic.protocol import task_pb2, values
from supersonic.protocol.errors import BadInput

SERVICE = task_pb2.DESCRIPTOR.services_by_name["Task"]
MESSAGE_LIMIT = (2 << 30) - 1
"""Protobuf's own. A compiled network holds its weights."""
CHANNEL_OPTIONS = (("grpc.max_receive_message_length", MESSAGE_LIMIT), ("grpc.max_send_message_length", MESSAGE_LIMIT))


def encode(value: Any) -> bytes:
    if (size := _bulk(value)) > MESSAGE_LIMIT:
        raise BadInput(f"the {type(value).__name__} message would have {size:,} bytes, and one may have up to 2 GB")
    return bytes(_message(value).SerializeToString())


def decode(name: str, data: bytes) -> Any:
    return _value(getattr(task_pb2, name).FromString(data))


def _bulk(value: Any) -> int:
    """The bytes of its files and texts, which is quick to know."""
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, tuple | list):
        return sum(map(_bulk, value)) if value and dataclasses.is_dataclass(value[0]) else 0
    return sum(map(_bulk, vars(value).values())) if dataclasses.is_dataclass(value) else 0


def _message(value: Any) -> Any:
    kind = getattr(task_pb2, type(value).__name__)
    fields = {}
    for field in kind.DESCRIPTOR.fields:
        item = getattr(value, field.name)
        if dataclasses.is_dataclass(item):
            item = _message(item)
        elif field.message_type and isinstance(item, tuple | list):
            item = [_message(each) for each in item]
        fields[field.name] = item
    return kind(**fields)


def _value(message: Message) -> Any:
    fields = {}
    for field in message.DESCRIPTOR.fields:
        item = getattr(message, field.name)
        if field.message_type is None:
            item = tuple(item) if field.is_repeated else item
        elif field.message_type.GetOptions().map_entry:
            item = dict(item)
        elif field.is_repeated:
            item = tuple(map(_value, item))
        else:
            item = _value(item) if message.HasField(field.name) else None
        fields[field.name] = item
    return getattr(values, message.DESCRIPTOR.name)(**fields)
