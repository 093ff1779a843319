"""The baseline for recording over HTTP: a FastAPI route that only stores each request body durably."""

import os
import sys
import uuid
from queue import SimpleQueue

import psycopg
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool


def make_directory_writer(directory):
    directory_fd = os.open(directory, os.O_RDONLY)

    def store_body(body):
        file_fd = os.open(uuid.uuid4().hex, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=directory_fd)
        os.write(file_fd, body)
        os.fsync(file_fd)
        os.close(file_fd)
        os.fsync(directory_fd)

    return store_body


def make_database_writer(url):
    idle_connections = SimpleQueue()
    for _ in range(8):
        idle_connections.put(connection := psycopg.connect(url, autocommit=True))
    connection.execute("CREATE TABLE bare (number bigserial PRIMARY KEY, body bytea)")

    def store_body(body):
        connection = idle_connections.get()
        connection.execute("INSERT INTO bare (body) VALUES (%b)", [body])
        idle_connections.put(connection)

    return store_body


if __name__ == "__main__":
    location, port = sys.argv[1:]
    app, store = FastAPI(), (make_database_writer if "://" in location else make_directory_writer)(location)

    @app.post("/api/runs", status_code=201)
    async def record_run(request: Request):
        await run_in_threadpool(store, await request.body())
        return {"stored": True}

    uvicorn.run(app, port=int(port), log_level="warning")
