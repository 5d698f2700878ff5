"""The OpenTelemetry SDK's exporters and Fluent's logger, each sending one item a request with its default retries."""

import time
from typing import Any

from fluent.sender import FluentSender
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.prometheus_remote_write import PrometheusRemoteWriteMetricsExporter
from opentelemetry.logs import LogRecord
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from application import Sender


def spans(address: str) -> Sender:
    """An item is a trace of one span, with the item as its name."""
    # Otherwise all channels of this process would share one connection.
    options: Any = (("grpc.use_local_subchannel_pool", 1),)
    exporter = OTLPSpanExporter(address, insecure=True, channel_options=options)
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("sender")

    def send(name: str) -> bool:
        span = tracer.start_span(name)
        span.end()
        assert isinstance(span, ReadableSpan)
        return exporter.export([span]) == SpanExportResult.SUCCESS

    return send


def lines(url: str) -> Sender:
    """An item is a log line. They come from ten services, so that they spread over a ring."""
    exporter = OTLPLogExporter(url)

    def send(name: str) -> bool:
        record = LogRecord(timestamp=time.time_ns(), body=name)
        line = ReadableLogRecord(record, Resource({"service.name": f"service-{name[-1]}"}))
        return exporter.export([line]) == LogRecordExportResult.SUCCESS

    return send


def samples(url: str) -> Sender:
    """An item is a series with one sample, sent by Prometheus' remote write."""
    exporter = PrometheusRemoteWriteMetricsExporter(url, timeout=10)

    def send(name: str) -> bool:
        point = export.NumberDataPoint({"name": name}, 0, time.time_ns(), 1)
        metric = export.Metric("item", "", "", export.Gauge([point]))
        scope = export.ScopeMetrics(InstrumentationScope("sender"), [metric], "")
        data = export.MetricsData([export.ResourceMetrics(Resource.get_empty(), [scope], "")])
        return exporter.export(data) == export.MetricExportResult.SUCCESS

    return send


def records(host: str) -> Sender:
    """An item is a record. This client asks for no acknowledgement, so it counts as one that its socket has taken it."""
    sender = FluentSender("items", host=host)
    return lambda name: bool(sender.emit(None, {"name": name}))
