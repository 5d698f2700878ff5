//! What the gate reads from the head of an HTTP/2 request.

use drainwell_protocol::settings::Routes;

/// `is_extended` says that the request has a `:protocol`.
pub fn is_write(routes: &Routes, method: &str, path: &[u8], is_extended: bool) -> bool {
    // A WebSocket is CONNECT here, and GET over HTTP/1.1, which is how its route is listed.
    routes.is_write(method, path) || (is_extended && routes.is_write("GET", path))
}

pub fn is_grpc(content_type: &[u8]) -> bool {
    content_type.starts_with(b"application/grpc")
}
