import dataclasses
import subprocess
import sys

import pytest
from google.protobuf import descriptor_pb2

from supersonic.protocol import Measurement, task_pb2, values
from tests.conftest import ROOT


@pytest.mark.parametrize("name", task_pb2.DESCRIPTOR.message_types_by_name)
def test_each_message_has_its_dataclass(name):
    fields = task_pb2.DESCRIPTOR.message_types_by_name[name].fields_by_name
    assert {field.name for field in dataclasses.fields(getattr(values, name))} == set(fields)


def test_the_generated_module_is_that_of_the_proto(tmp_path):
    command = ["-m", "grpc_tools.protoc", "-I.", f"-o{tmp_path}/set", "supersonic/protocol/task.proto"]
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True)
    compiled = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    generated = descriptor_pb2.FileDescriptorProto.FromString(task_pb2.DESCRIPTOR.serialized_pb)

    def shape(file):
        fields = [(m.name, f.name, f.number, f.type, f.label) for m in file.message_type for f in m.field]
        return fields, file.service

    assert shape(compiled) == shape(generated), "run `make protocol`"


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_measurement_that_no_ratio_can_be_taken_of_is_refused(value):
    with pytest.raises(ValueError, match="positive and finite"):
        Measurement(value)
