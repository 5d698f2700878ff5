//! Writes `tracing` events to standard error, one logfmt line each: `time=… level=… msg="…"`.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Only the sidecar's own events are shown. Those of libraries could quote a client's headers.
pub fn start(level: Level) {
    // A log that cannot be written must not stop the proxy.
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).log_internal_errors(false);
    let lines = lines.event_format(Logfmt).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)).init();
}

struct Logfmt;

impl<S, N> FormatEvent<S, N> for Logfmt
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        write!(line, "time=")?;
        SystemTime.format_time(&mut line)?;
        // Quoting keeps an application's text on one line.
        writeln!(line, " level={} msg={message:?}", event.metadata().level().as_str().to_ascii_lowercase())
    }
}
