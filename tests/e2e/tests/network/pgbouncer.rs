//! Debian's PgBouncer, with an HBA file that admits users by the client's address.

use drainwell_tests::harness::*;

use crate::clients::{Client, INSIDE, OUTSIDE, last_words};
use crate::servers::Server;

const CONFIG: &str = "
[pgbouncer]
listen_addr = *
unix_socket_dir =
auth_type = hba
auth_file = /config/users
auth_hba_file = /config/hba
stats_users = partner, internal
";
const HBA: &str = "
host all partner 192.0.2.2/32 trust
host all partner 2001:db8::2/128 trust
host all internal 10.88.0.0/15 trust
host all internal fd00:88::/32 trust
";
const AUTHENTICATION_OK: &str = "R\0\0\0\x08\0\0\0\0";

/// Logs in to PgBouncer's own console, which needs no database behind it, and leaves.
fn log_in(client: Client, pod: &Pod, user: &str) -> String {
    let startup = format!("\0\x03\0\0user\0{user}\0database\0pgbouncer\0\0");
    let length = u32::try_from(startup.len() + 4).expect("it is short").to_be_bytes();
    let terminate = b"X\0\0\0\x04";
    last_words(client.connect(client.endpoint(pod, "postgres")), &[&length, startup.as_bytes(), terminate].concat())
}

#[test]
fn local_pgbouncer_admits_users_by_address_as_it_does_without_drainwell() {
    let t = Test::new();
    let mut pgbouncer = container("pgbouncer", "localhost/pgbouncer:debian", &["/config/pgbouncer.ini"]);
    pgbouncer["ports"] = json!([{"name": "postgres", "containerPort": 6432}]);
    let files = json!({"pgbouncer.ini": CONFIG, "hba": HBA, "users": "\"partner\" \"\"\n\"internal\" \"\"\n"});
    for pod in Server::new(&t, pgbouncer, "postgres/tcp", &files).plain_and_managed(&t) {
        for (clients, admitted, rejected) in [(OUTSIDE, "partner", "internal"), (INSIDE, "internal", "partner")] {
            for client in clients {
                let answer = log_in(client, &pod, admitted);
                assert!(answer.starts_with(AUTHENTICATION_OK), "{admitted} from {client:?} to {pod:?}: {answer:?}");
                let answer = log_in(client, &pod, rejected);
                assert!(answer.contains("login rejected"), "{rejected} from {client:?} to {pod:?}: {answer:?}");
            }
        }
    }
}
