"""Where FDDB can be downloaded, and fetching an archive once and keeping it."""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import requests
import urllib3
from requests.adapters import HTTPAdapter
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.home import default_home, shared_lock


class Mirror(NamedTuple):
    """Gzipped tar archives that together hold all of FDDB."""

    name: str
    megabytes: int
    urls: tuple[str, ...]


_LISTS = "http://vis-www.cs.umass.edu/fddb/FDDB-folds.tgz"
_PHOTOS = "http://vis-www.cs.umass.edu/fddb/originalPics.tar.gz"
_SAME_PHOTOS = "http://tamaraberg.com/faceDataset/originalPics.tar.gz"
_COMMIT = "eb1ea7d84d7287eb2634c1724ce3a0885141d48f"
_COPY = f"https://github.com/Jmanderson1997/ECE763_Project1/archive/{_COMMIT}.tar.gz"
MIRRORS = [
    Mirror("FDDB's official site", 580, (_LISTS, _PHOTOS)),
    Mirror("the photos' official site", 580, (_LISTS, _SAME_PHOTOS)),
    Mirror("Jmanderson1997's public copy on GitHub", 540, (_COPY,)),
]

PROBE_SECONDS = 10.0
TRIES = 3
STALL_SECONDS = 20.0
BACKOFF_SECONDS = 1.5
LONGEST_WAIT_SECONDS = 120  # however long a server's Retry-After asks for
_NO_ANSWER = "the server cannot be reached, or stopped answering"


def kept_path(url: str) -> Path:
    """Where the download of `url` is kept."""
    return default_home() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]


def kept_mirrors() -> list[Mirror]:
    """The mirrors whose archives have all been downloaded."""
    return [mirror for mirror in MIRRORS if all(kept_path(url).exists() for url in mirror.urls)]


def dead_addresses(urls: set[str]) -> dict[str, str]:
    """Return those of `urls` that do not start to send a gzipped archive, each with its cause.

    All are asked at once, under one deadline, since a request's own timeout does not cover
    looking up the host's name, and starts anew for each of the host's addresses.
    """
    pool = ThreadPoolExecutor()
    probes = {url: pool.submit(_probe, url) for url in urls}
    wait(probes.values(), PROBE_SECONDS)
    pool.shutdown(wait=False)
    causes = {url: probe.result() if probe.done() else _NO_ANSWER for url, probe in probes.items()}
    return {url: cause for url, cause in causes.items() if cause}


def _probe(url: str) -> str | None:
    """The reason that an address sends no gzipped archive, or None if it does."""
    try:
        with requests.get(url, stream=True, timeout=PROBE_SECONDS) as response:
            response.raise_for_status()
            start = response.raw.read(2**14)
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        return _cause(error)
    is_gzip = start.startswith(b"\x1f\x8b")
    return None if is_gzip else "the server sent a web page or the like, and no archive"


def download(url: str) -> Path:
    """Return the kept download of `url`, fetched first if need be. A kept one is only read."""
    target = kept_path(url)
    if target.exists():
        print(f"Using the download kept at {target}; delete it to fetch anew.", file=sys.stderr)
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".partial")
    with shared_lock(target.with_suffix(".lock")):
        try:
            if not target.exists():  # another process may have fetched it while we waited
                _fetch(url, draft)
                draft.replace(target)
        except requests.RequestException as error:
            cause = f"cannot download {url}: {_cause(error)}"
            raise Fddb360Error(cause, "Check the address, or try again later.") from error
        finally:
            draft.unlink(missing_ok=True)
    return target


def _fetch(url: str, path: Path) -> None:
    retry = urllib3.Retry(
        total=TRIES - 1,
        other=0,
        status_forcelist=(408, 429, 500, 502, 503, 504),
        backoff_factor=BACKOFF_SECONDS,
        retry_after_max=LONGEST_WAIT_SECONDS,
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        # `Retry` covers a request only until its headers have come.
        for tries_left in reversed(range(TRIES)):
            with session.get(url, stream=True, timeout=STALL_SECONDS) as response:
                response.raise_for_status()
                try:
                    return _save(response, url, path)
                except requests.RequestException:
                    if not tries_left:
                        raise


def _save(response: requests.Response, url: str, path: Path) -> None:
    size = response.raw.length_remaining
    progress = tqdm(desc="Downloading", total=size, unit="B", unit_scale=True)
    with progress, path.open("wb") as file:
        for chunk in response.iter_content(2**16):
            progress.update(file.write(chunk))
            if max(size or 0, file.tell()) > limits.ARCHIVE_BYTES:
                raise Fddb360Error(
                    f"{url} is larger than the limit of {limits.ARCHIVE_BYTES:,} bytes",
                    "Download and unpack it yourself, and give the folder.",
                )


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut midway"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted"
    return _NO_ANSWER
