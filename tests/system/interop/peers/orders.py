"""The messages of orders.proto, built from its descriptor set so that no code is generated."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory


def messages(descriptor_set: str) -> tuple[Any, Any]:
    """The classes Order and Receipt."""
    files = descriptor_pb2.FileDescriptorSet.FromString(Path(descriptor_set).read_bytes())
    classes = message_factory.GetMessages(files.file)
    return classes["shop.Order"], classes["shop.Receipt"]
