//! Gates HTTP/2 and gRPC, in one of two ways.
//!
//! A connection that an open pod accepts is a [`wire`]: its frames pass as they are. One that a [`closed`] pod accepts
//! is served with the `h2` library, since its reads and its writes must go different ways.

pub mod closed;
mod request;
mod tunnel;
pub mod wire;

use std::time::Duration;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// gRPC clients take a GOAWAY on a new connection for a failure to connect, and fail all calls while they back off.
const YOUNGEST_GOAWAY: Duration = Duration::from_millis(500);
/// How long a client with no streams gets to answer the ping that follows the first GOAWAY.
const GOODBYE_LIMIT: Duration = Duration::from_secs(5);
