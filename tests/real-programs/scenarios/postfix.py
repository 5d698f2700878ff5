"""Debian's Postfix as a relay, with its queue on an emptyDir. An item is a mail, which has arrived once it is relayed."""

import os
import shutil
import smtplib
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller

from application import Application, Sender
from backend import items_in
from cluster import HOST, RUNNER, Json, free_port, load_image, pod, service

# Each with its line in master.cf.
DAEMONS = {
    "smtpd": "25 inet n - n - -",
    "trivial-rewrite": "rewrite unix - - n - -",
    "cleanup": "cleanup unix n - n - 0",
    "qmgr": "qmgr unix n - n 1 1",
    "smtp": "smtp unix - - n - -",
    "bounce": "defer unix - - n - 0",
    "error": "retry unix - - n - -",
    "postlogd": "postlog unix-dgram n - n - 1",
}
START = """
printf 'postfix:x:100:100::/:\\nnobody:x:65534:65534::/:\\n' >>/etc/passwd
printf 'postfix:x:100:\\npostdrop:x:101:\\n' >>/etc/group
mkdir -p /etc/postfix /var/lib/postfix
echo "$MAIN" >/etc/postfix/main.cf
echo "$MASTER" >/etc/postfix/master.cf
cd /var/spool/postfix
folders='private public maildrop incoming active deferred defer hold'
mkdir -p pid $folders
chown postfix $folders /var/lib/postfix
exec master -i
"""


class Scenario(Application):
    programs = ["postconf"]
    packages = ["postconf"]

    @classmethod
    def load_images(cls) -> None:
        folder = Path(shutil.which("postconf") or "").resolve().parents[1] / "lib/postfix"
        os.environ["LD_LIBRARY_PATH"] += f":{folder}"
        options = [word for name in ["master", *DAEMONS] for word in ["--program", f"{folder}/sbin/{name}"]]
        load_image("postfix", "busybox", *options, *RUNNER, "--copy", f"{shutil.which('busybox')}=usr/local/bin/sh")

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        if self.backend.is_down:
            return "451 the backend is down"
        self.backend.arrived.update(items_in(envelope.content))
        return "250 OK"

    def install(self) -> Json:
        self.next_hop = Controller(self, hostname=HOST, port=free_port(), server_hostname="backend.example")
        self.next_hop.start()
        self.namespace.create(service("app", {25: 25}))
        settings = {
            "compatibility_level": "3.6",
            "daemon_directory": "/usr/local/bin",
            "maillog_file": "/dev/stdout",
            "myhostname": "relay.example",
            "mynetworks": "10.0.0.0/8",
            "relayhost": f"[{HOST}]:{self.next_hop.port}",
            "smtp_host_lookup": "native",
            "smtp_connection_cache_on_demand": "no",
            "smtpd_peername_lookup": "no",
            "smtpd_client_connection_count_limit": "0",
            "inet_protocols": "ipv4",
        }
        settings |= dict.fromkeys(["alias_maps", "local_recipient_maps", "fast_flush_domains"], "")
        settings |= dict.fromkeys(["queue_run_delay", "minimal_backoff_time", "maximal_backoff_time"], "3s")
        main = "\n".join(f"{key} = {value}" for key, value in settings.items())
        master = "\n".join(f"{line} {daemon}" for daemon, line in DAEMONS.items())
        spec = pod("postfix", ["sh", "-ec", START], {"smtp": 25}, 25, {"MAIN": main, "MASTER": master})
        spec["containers"][0]["securityContext"] = {"runAsUser": 0}
        spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/var/spool/postfix"}]
        return spec

    def connect(self) -> Sender:
        def send(name: str) -> bool:
            with smtplib.SMTP(self.namespace.host("app"), local_hostname="sender.example", timeout=10) as session:
                return not session.sendmail("a@sender.example", "b@backend.example", f"Subject: {name}\r\n\r\n")

        return send

    def stop(self) -> None:
        self.next_hop.stop()
