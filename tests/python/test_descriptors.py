"""Our .proto files, as the server's reflection gives them, against those in the tritonclient wheel."""

import grpc
from conftest import serve
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tritonclient.grpc import model_config_pb2, service_pb2


def reflect(server):
    """Speaks just enough of the reflection protocol: field 4 asks by symbol, and field 4.1 of the reply lists files."""
    symbol = b"inference.GRPCInferenceService"
    with grpc.insecure_channel(server.grpc) as channel:
        call = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        (reply,) = call(iter([bytes([4 << 3 | 2, len(symbol)]) + symbol]), timeout=60)
    return [FileDescriptorProto.FromString(file) for files in fields(reply, 4) for file in fields(files, 1)]


def fields(message, number):
    return [field.data for field in UnknownFieldSet(Empty.FromString(message)) if field.field_number == number]


def facts(files):
    """Returns everything that decides what goes on the wire, or into JSON and config.pbtxt."""
    found = set()

    def walk(prefix, messages, enums):
        found.update((prefix, enum.name, value.name, value.number) for enum in enums for value in enum.value)
        for m in messages:
            for f in m.field:
                oneof = m.oneof_decl[f.oneof_index].name if f.HasField("oneof_index") else None
                found.add((prefix, m.name, f.name, f.number, f.type, f.label, f.type_name, oneof))
            walk(f"{prefix}.{m.name}", m.nested_type, m.enum_type)

    for file in files:
        walk(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for m in service.method:
                found.add(
                    (file.package, service.name, m.name, m.input_type, m.output_type, m.client_streaming, m.server_streaming)
                )
    return found


def test_we_define_all_that_tritonclient_does(tmp_path):
    with serve(tmp_path) as server:
        ours = facts(reflect(server))
    theirs = facts(FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in (service_pb2, model_config_pb2))
    assert len(theirs) > 300
    assert theirs - ours == set()
    assert ours - theirs == set()
