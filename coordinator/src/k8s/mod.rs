//! Plumbing around the API server: requests, watches, the Lease, and the Secret that holds the signing key.

mod api_server;
pub mod lease;
mod object;
mod object_kind;
pub mod signing_key;
pub mod watch;
mod write_limiter;

pub use self::api_server::{ApiServer, Error, PAGE, in_time};
pub use self::object::ApiObject;
pub use self::object_kind::ObjectKind;
pub use self::write_limiter::WriteLimiter;
