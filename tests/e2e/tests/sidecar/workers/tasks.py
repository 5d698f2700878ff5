"""A Celery task that runs until its name is in the Redis set `finish`."""

import socket
import time

from celery import Celery
from redis import Redis

app = Celery("tasks")
app.conf.worker_concurrency = 1


@app.task
def work(name: str) -> None:
    redis = Redis("redis")
    redis.hset("started", name, socket.gethostname())
    while not redis.sismember("finish", name):
        time.sleep(0.2)
    redis.rpush("done", name)
