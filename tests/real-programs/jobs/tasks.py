"""Celery's application."""

import socket
from typing import Any

from celery import Celery
from celery.signals import worker_ready

from deliver import deliver

app = Celery("tasks")
app.task(name="tasks.deliver")(deliver)
readiness = socket.socket()


@worker_ready.connect
def listen(**details: Any) -> None:
    """For the readiness probe."""
    readiness.bind(("0.0.0.0", 7000))
    readiness.listen(4096)
