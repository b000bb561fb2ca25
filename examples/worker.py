"""A consumer group's worker in Python, with the standard library alone.

Start a gateway with `npm start`, run `python3 examples/worker.py`, and give it work:

    TOPICMUX_KEY=$(cat data/admin.key) npx topicmux publish orders.ana '{"amount": 250}'

Start more copies to work in parallel. Ctrl-C or SIGTERM stops one after its current job.
"""

import json
import os
import random
import signal
import sys
import threading
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("TOPICMUX_URL", "http://127.0.0.1:4884").rstrip("/")
KEY = os.environ.get("TOPICMUX_KEY") or Path("data/admin.key").read_text().strip()
GROUP = "/v1/groups/billing"
ACK_WAIT_SECONDS = 30

stopping = False


def bill(job):
    """Your work. A job can come more than once, so it must be safe to repeat."""
    amount = job["data"]["amount"]
    if amount < 0:
        raise ValueError("The amount is negative")
    print(f"Billed {job['topic']} at {job['offset']}: {amount}", flush=True)


def call(method, path, body):
    """Sends a request until it is answered. It returns None if the worker is told to stop while it retries."""
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    request = Request(URL + path, json.dumps(body).encode(), headers, method=method)
    pause = 0.2
    while True:
        try:
            with urlopen(request, timeout=15) as response:
                return json.load(response)
        except HTTPError as error:
            # These come from a gateway that is busy or restarting, or from a proxy in front of it.
            if error.code not in (429, 502, 503, 504):
                sys.exit(f"{method} {path} was refused: {error.read().decode(errors='replace')}")
            problem = error
        except (OSError, HTTPException) as error:
            problem = error
        if stopping:
            return None
        print(f"Trying again: {problem}", file=sys.stderr)
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, 5)


def settle(verb, job, **details):
    answer = call("POST", f"{GROUP}/{verb}", {"deliveries": [job["delivery"]], **details})
    if answer is None or answer["failed"]:
        print(f"{job['topic']} at {job['offset']} may come again", file=sys.stderr)


def handle(job):
    done = threading.Event()

    def keep_lease():
        while not done.wait(ACK_WAIT_SECONDS / 3):
            settle("extend", job)

    threading.Thread(target=keep_lease, daemon=True).start()
    try:
        bill(job)
    except Exception as error:
        settle("nack", job, reason=f"{type(error).__name__}: {error}"[:1024])
    else:
        settle("ack", job)
    finally:
        done.set()


def stop(_signal, _frame):
    global stopping
    stopping = True


def main():
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    # Defining the group again keeps its progress.
    settings = {"ackWait": f"{ACK_WAIT_SECONDS}s", "maxDeliveries": 3, "backoff": ["100ms", "1s"]}
    call("PUT", GROUP, {"topics": ["orders.*"], "deadLetter": "billing.failed", **settings})
    while not stopping:
        # The pull answers as soon as there is a job. Its wait is short so that a stop is noticed soon.
        answer = call("POST", f"{GROUP}/pull", {"limit": 1, "wait": "2s"})
        for job in answer["messages"] if answer else []:
            handle(job)


if __name__ == "__main__":
    main()
