//! The API server: objects as JSON with a history, the routes that the coordinator calls, watches and admission.

mod admission;
mod kind;
mod object;
mod routes;
mod selector;
mod store;
mod watch;

pub use kind::{ByKind, Kind};
pub use object::{Object, number};
pub use routes::{Query, failure};
pub use store::{Cursors, Objects, Store, Writer};
pub use watch::Lag;
