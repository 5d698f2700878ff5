//! Debian's PgBouncer is scaled away under transactions that never pause. The database behind it is a stand-in.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use drainwell_tests::harness::*;

use crate::servers::{Server, renamed};

const CLIENTS: usize = 5;
const STATEMENT_PAUSE: Duration = Duration::from_millis(300);
/// Far more than fit into the test.
const MOST_TRANSACTIONS: usize = 1000;

/// A message of PostgreSQL's protocol. The first that a client sends has no kind.
fn message(kind: &str, body: &str) -> Vec<u8> {
    let length = u32::try_from(body.len() + 4).expect("it is short").to_be_bytes();
    [kind.as_bytes(), &length, body.as_bytes()].concat()
}

fn read_body(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
    stream.read_exact(&mut body).map(|()| body)
}

fn read_message(stream: &mut TcpStream) -> io::Result<(u8, Vec<u8>)> {
    let mut kind = [0];
    stream.read_exact(&mut kind)?;
    Ok((kind[0], read_body(stream)?))
}

/// Lets anybody in, and answers each query with whether a transaction is open.
fn serve_as_database(mut stream: TcpStream) -> io::Result<()> {
    read_body(&mut stream)?;
    stream
        .write_all(&[message("R", "\0\0\0\0"), message("S", "server_version\x0017\0"), message("Z", "I")].concat())?;
    while let (b'Q', query) = read_message(&mut stream)? {
        let is_open = query.starts_with(b"BEGIN") || query.starts_with(b"UPDATE");
        stream.write_all(&[message("C", "OK\0"), message("Z", if is_open { "T" } else { "I" })].concat())?;
    }
    Ok(())
}

/// Sends a message, and says whether it was answered without an error.
fn ask(stream: &mut TcpStream, request: &[u8]) -> bool {
    let mut kinds =
        stream.write_all(request).ok().into_iter().cycle().map_while(|()| Some(read_message(stream).ok()?.0));
    kinds.find(|kind| b"ZE".contains(kind)) == Some(b'Z')
}

/// Runs one transaction after another until the connection ends. Says whether that was in the middle of one.
fn is_broken_off(mut stream: TcpStream) -> bool {
    for _ in 0..MOST_TRANSACTIONS {
        if !ask(&mut stream, &message("Q", "BEGIN\0")) {
            return false;
        }
        for statement in ["UPDATE\0", "COMMIT\0"] {
            thread::sleep(STATEMENT_PAUSE);
            if !ask(&mut stream, &message("Q", statement)) {
                return true;
            }
        }
    }
    panic!("the connection was never ended");
}

#[test]
fn local_on_close_lets_pgbouncer_send_its_clients_away_between_transactions() {
    let t = Test::long();
    let database = TcpListener::bind("10.88.0.1:0").unwrap();
    let config = format!(
        "[databases]\napp = host=10.88.0.1 port={}\n[pgbouncer]\nlisten_addr = *\nunix_socket_dir =\nauth_type = trust\n\
         auth_file = /config/users\npool_mode = transaction\nserver_tls_sslmode = disable\n",
        database.local_addr().unwrap().port()
    );
    thread::spawn(move || {
        database.incoming().flatten().for_each(|stream| drop(thread::spawn(|| serve_as_database(stream))));
    });
    let mut pgbouncer = container("pgbouncer", "localhost/pgbouncer:debian", &["/config/pgbouncer.ini"]);
    pgbouncer["ports"] = json!([{"name": "postgres", "containerPort": 6432}]);
    let files = json!({"pgbouncer.ini": config, "users": "\"app\" \"\"\n"});
    let managed = Server::new(&t, pgbouncer, "postgres/tcp", &files).managed().policy("delay", "0s");
    let asked = renamed(&managed, "asked")
        .template("on-close", "- signal: INT pgbouncer")
        .template("on-cancel", "replace")
        .template("drained-when", "exit");
    let apps = [asked, renamed(&managed, "moved")].map(|workload| t.create(&workload));
    let pods = apps.each_ref().map(|app| app.wait_open(1).remove(0));
    let clients = pods.each_ref().map(|pod| {
        [(); CLIENTS].map(|()| {
            let mut stream = TcpStream::connect((pod.ip(), 6432)).unwrap();
            assert!(ask(&mut stream, &message("", "\0\x03\0\0user\0app\0database\0app\0\0")));
            thread::spawn(|| is_broken_off(stream))
        })
    });

    for app in &apps {
        app.scale(0);
    }

    let [asked, moved] = [0, 1].map(|index| apps[index].wait_removed(&pods[index]));
    let broken = clients.map(|clients| clients.map(|client| usize::from(client.join().unwrap())).iter().sum::<usize>());
    println!("of {CLIENTS} clients, {} lost a transaction with on-close, and {} without", broken[0], broken[1]);
    assert_eq!((broken[0], &asked["outcome"]), (0, &json!("drained")), "{asked}");
    assert!(broken[1] > 0 && moved["connectionsMoved"] == CLIENTS, "{moved}");
}
