"""Holds [{path, body}] on stdin to OpenTelemetry's own protobuf definitions. Prints what it read."""
import base64
import json
import sys

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ID_BYTES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def with_base64_ids(members):
    """OTLP's JSON has ids in hexadecimal, where protobuf's has base64."""
    for key in ID_BYTES.keys() & members.keys():
        raw = bytes.fromhex(members[key])
        assert len(raw) == ID_BYTES[key] and any(raw), members
        members[key] = base64.b64encode(raw).decode()
    return members


logs, spans = 0, []
for request in json.load(sys.stdin, object_hook=with_base64_ids):
    if request["path"] == "/v1/logs":
        message = ParseDict(request["body"], ExportLogsServiceRequest())
        logs += len(message.resource_logs[0].scope_logs[0].log_records)
    else:
        message = ParseDict(request["body"], ExportTraceServiceRequest())
        for span in message.resource_spans[0].scope_spans[0].spans:
            spans.append([span.name, span.trace_id.hex(), span.parent_span_id.hex(), span.status.code])
json.dump({"logs": logs, "spans": spans}, sys.stdout)
