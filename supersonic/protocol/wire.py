"""Dataclasses to protobuf bytes and back, matched by name, so that a new field needs no code here."""

import dataclasses
from typing import Any

from google.protobuf.message import Message

from supersonic.protocol import task_pb2, values

SERVICE = task_pb2.DESCRIPTOR.services_by_name["Task"]
MESSAGE_LIMIT = (2 << 30) - 1
"""Protobuf's own. A compiled network holds its weights."""
CHANNEL_OPTIONS = (("grpc.max_receive_message_length", MESSAGE_LIMIT), ("grpc.max_send_message_length", MESSAGE_LIMIT))


def encode(value: Any) -> bytes:
    return bytes(_message(value).SerializeToString())


def decode(name: str, data: bytes) -> Any:
    return _value(getattr(task_pb2, name).FromString(data))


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
