"""The work of every job: it delivers its item, and runs until the backend has taken that."""

import os
import time
from collections.abc import Callable
from urllib.error import URLError
from urllib.request import urlopen


def deliver(name: str, on_retry: Callable[[], None] = lambda: None) -> None:
    for path in ["started", "done"]:
        while True:
            try:
                urlopen(f"{os.environ['BACKEND']}/{path}", name.encode()).close()
                break
            except URLError:
                on_retry()
                time.sleep(0.5)
