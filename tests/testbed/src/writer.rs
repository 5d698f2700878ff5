//! A client that writes at a steady pace over a keep-alive connection, and retries each write until it is taken.

use std::time::Duration;

use http::StatusCode;

use crate::connection::Connection;
use crate::ledger::Ledger;

const ATTEMPT_LIMIT: u64 = 1_000_000;
/// A Service picks a pod for each connection, so reconnecting now and then spreads writes over all pods.
const WRITES_PER_CONNECTION: u32 = 4;

pub async fn run(ledger: Ledger, target: String, pause: Duration) {
    let mut connection = Connection::new(&target);
    let mut pending = None;
    for _ in 0..ATTEMPT_LIMIT {
        tokio::time::sleep(pause).await;
        let id = {
            let mut books = ledger.books();
            if books.stopped {
                break;
            }
            *pending.get_or_insert_with(|| {
                books.issued += 1;
                books.issued
            })
        };
        let answer = connection.post("/push", id.to_string()).await;
        let mut books = ledger.books();
        match answer {
            Ok((StatusCode::OK, pod)) => {
                books.acknowledged.push((id, pod.clone()));
                *books.by_pod.entry(pod).or_default() += 1;
                pending = None;
            }
            Ok((StatusCode::SERVICE_UNAVAILABLE, _)) => books.refused += 1,
            Ok(_) | Err(_) => books.failed += 1,
        }
        if fastrand::u32(..WRITES_PER_CONNECTION) == 0 {
            connection.close();
        }
    }
    ledger.books().writers -= 1;
}
