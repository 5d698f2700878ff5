"""Both ends of OTLP over gRPC: the SDK's exporter, and a grpcio server that notes which pod each span came through.

It prints the server's port and reads the exporter's target. Then it answers each line with a report. "stop" ends it,
and "new senders" first has twenty exporters each connect, send three spans and end.
"""

import collections
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SPAN_LIMIT = 50_000
received = {}
sent = []
stopped = threading.Event()


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    def Export(self, request, context):
        pod_ip = context.peer().split(":")[1]
        for resource in request.resource_spans:
            for scope in resource.scope_spans:
                received.update((span.name, pod_ip) for span in scope.spans)
        return trace_service_pb2.ExportTraceServiceResponse()


def make_spans(tracer):
    while len(sent) < SPAN_LIMIT and not stopped.wait(0.02):
        sent.append(name := str(len(sent)))
        tracer.start_span(name).end()


def send_as_new_process(target, name):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint=target, insecure=True, timeout=30)))
    for span in range(3):
        sent.append(f"{name}-{span}")
        provider.get_tracer("test").start_span(f"{name}-{span}").end()
    provider.shutdown()


def report():
    by_pod = collections.Counter(received.copy().values())
    print(json.dumps({"missing": len(set(sent.copy()) - set(received.copy())), "by_pod": by_pod}), flush=True)


server = grpc.server(ThreadPoolExecutor(2))
trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
print(server.add_insecure_port(f"{sys.argv[1]}:0"), flush=True)
server.start()

provider = TracerProvider()
target = input()
# Channels with the same options would share one connection, and so one pod.
exporter = OTLPSpanExporter(endpoint=target, insecure=True, timeout=60, channel_options=(("grpc.use_local_subchannel_pool", 1),))
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=100))
maker = threading.Thread(target=make_spans, args=[provider.get_tracer("test")], daemon=True)
maker.start()
while (command := input()) != "stop":
    for sender in range(20 if command == "new senders" else 0):
        send_as_new_process(target, f"new-{sender}")
    report()
stopped.set()
maker.join()
provider.shutdown()
report()
