"""Debian's PgBouncer before a real PostgreSQL. An item is a transaction, which is redone if it is broken off.

In an outage the table is locked, so that transactions last as long as it does.
"""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg

from application import Application, Sender
from cluster import HOST, RUNNER, Json, accepts_connections, free_port, load_image, pod, service, wait

# PostgreSQL refuses to run as root.
UNPRIVILEGED = ["unshare", "--user", "--map-user=nobody", "--map-group=nogroup"]
ATTEMPTS = 30


class Scenario(Application):
    programs = ["pgbouncer", "initdb"]
    packages = ["pgbouncer", "initdb=conda:postgresql"]
    size = 2
    patience = 5
    selects_open_pods = True
    held_by = "closing"
    server: subprocess.Popen[bytes] | None = None

    @classmethod
    def load_images(cls) -> None:
        load_image("pgbouncer", "pgbouncer", *RUNNER)

    def install(self) -> Json:
        port, data = free_port(), self.store / "data"
        initdb = Path(shutil.which("initdb") or "").resolve()
        subprocess.run([*UNPRIVILEGED, initdb, "--username=app", "--no-sync", data], check=True, capture_output=True)
        (data / "pg_hba.conf").write_text("host all all 10.0.0.0/8 trust\n")
        flags = ["-D", data, "-h", HOST, "-p", str(port), "-k", "", "-F", "--log_min_messages=fatal"]
        self.server = subprocess.Popen([*UNPRIVILEGED, initdb.with_name("postgres"), *flags], stderr=subprocess.DEVNULL)
        wait("PostgreSQL to listen", lambda: accepts_connections(HOST, port), limit=60)
        time.sleep(2)
        self.direct = psycopg.connect(host=HOST, port=port, user="app", dbname="postgres", autocommit=True)
        self.direct.execute("CREATE TABLE items (name text)")
        settings = (
            f"[databases]\napp = host={HOST} port={port} dbname=postgres\n[pgbouncer]\nlisten_addr = *\n"
            "unix_socket_dir =\nauth_type = trust\nauth_file = /config/users\npool_mode = transaction\n"
        )
        files = {"pgbouncer.ini": settings, "users": '"app" ""\n'}
        self.namespace.create({"kind": "ConfigMap", "metadata": {"name": "config"}, "data": files})
        self.namespace.create(service("app", {6432: 6432}))
        return pod("pgbouncer", ["/config/pgbouncer.ini"], {"postgres": 6432}, 6432)

    def connect(self) -> Sender:
        """Like an application's pool, it keeps its connection, and makes another when that has ended."""
        pool: list[psycopg.Connection] = []

        def transact(name: str) -> None:
            if not pool:
                target = {"host": self.namespace.host("app"), "port": 6432, "user": "app", "dbname": "app"}
                pool.append(psycopg.connect(**target, autocommit=True, connect_timeout=5, prepare_threshold=None))
            with pool[0].transaction():
                self.backend.starts.update([name])
                pool[0].execute("INSERT INTO items VALUES (%s)", [name])
                time.sleep(1)

        def send(name: str) -> bool:
            for _ in range(ATTEMPTS):
                try:
                    transact(name)
                    return True
                except psycopg.OperationalError:
                    pool.clear()
                    time.sleep(0.5)
            return False

        return send

    def set_backend_down(self, is_down: bool) -> None:
        self.direct.execute("BEGIN; LOCK TABLE items" if is_down else "COMMIT")

    def arrived(self) -> set[str]:
        return {name for (name,) in self.direct.execute("SELECT name FROM items")}

    def stop(self) -> None:
        if self.server:
            self.server.send_signal(signal.SIGQUIT)
            self.server.wait()
