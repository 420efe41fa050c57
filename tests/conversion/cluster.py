"""A real Dask scheduler and worker processes that keep to loopback."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Unless it is given a host, Dask finds its own address by opening a socket toward a public one.
# Each process starts with this, which ends it before any socket or look-up leaves loopback.
LOOPBACK_ONLY = """
import os, sys
def hook(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = args[1][0] if isinstance(args[1], tuple) else "127.0.0.1"
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        os.write(2, f"{event} left loopback: {host}".encode())
        os._exit(70)
sys.addaudithook(hook)
"""
_HOSTS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def started(module, *args, **options):
    """Runs a module's `main`, and kills that process at the end of the block."""
    script = f"{LOOPBACK_ONLY}\nfrom {module} import main\nraise SystemExit(main())"
    with subprocess.Popen([sys.executable, "-c", script, *map(str, args)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, *processes):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert all(process.poll() is None for process in processes)
        time.sleep(0.01)


@contextmanager
def cluster(folder):
    """Yields a scheduler's address, its process, and its two workers once they have joined."""
    log = Path(folder, "dask.log")
    with ExitStack() as stack:
        output = {"stderr": stack.enter_context(log.open("ab")), "cwd": folder}
        scheduler = stack.enter_context(
            started("distributed.cli.dask_scheduler", *_HOSTS, "--port", 0, **output)
        )
        wait_until(lambda: "dashboard at" in log.read_text(), scheduler)
        address = log.read_text().partition("Scheduler at:")[2].split()[0]
        options = [address, *_HOSTS, "--nthreads", 1, "--no-nanny", "--local-directory", "."]
        workers = [
            stack.enter_context(started("distributed.cli.dask_worker", *options, **output))
            for _ in range(2)
        ]
        wait_until(lambda: log.read_text().count("Registered to") == 2, scheduler, *workers)
        yield address, scheduler, workers
