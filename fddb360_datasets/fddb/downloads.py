"""Fetching an archive once and keeping it."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import Retry

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import discard_drafts, replacing
from fddb360_datasets.home import default_home, shared_lock

OFFICIAL_ADDRESSES = (
    "http://vis-www.cs.umass.edu/fddb/FDDB-folds.tgz",
    "http://vis-www.cs.umass.edu/fddb/originalPics.tar.gz",
    "http://tamaraberg.com/faceDataset/originalPics.tar.gz",
)
COPIES = (
    "Copies of FDDB: Kaggle's cormacwc/fddb-dataset; on GitHub, Jmanderson1997/ECE763_Project1 "
    "(photos) and pkdogcom/fddb-evaluate (fold lists). Get one, then run "
    "`fddb360 build --source PATH`, or set FDDB360_SOURCE to it."
)
TRIES = 3
STALL_SECONDS = 20.0
BACKOFF_SECONDS = 1.5
LONGEST_WAIT_SECONDS = 120  # however long a server's Retry-After asks for


def kept_path(url: str) -> Path:
    return default_home() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]


def download(url: str) -> Path:
    """The kept copy of `url`, fetched first if there is none. A kept one needs no write access."""
    target = kept_path(url)
    if target.exists():
        print(f"Using the download kept at {target}; delete it to fetch anew.", file=sys.stderr)
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with shared_lock(target.with_suffix(".lock")):
        if not target.exists():  # another process may have fetched it while we waited
            discard_drafts(target)
            with replacing(target) as draft:
                try:
                    _fetch(url, draft)
                except requests.RequestException as error:
                    raise Fddb360Error(f"cannot download {url}: {_cause(error)}.") from error
    return target


def discard(url: str) -> None:
    """Delete the kept copy of `url`, unless it is another user's."""
    with suppress(OSError):
        kept_path(url).unlink()


def _fetch(url: str, path: Path) -> None:
    retry = Retry(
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
    size, name = response.raw.length_remaining, url.split("?")[0].rsplit("/", 1)[-1]
    with path.open("wb") as file, tqdm(desc=name, total=size, unit="B", unit_scale=True) as bar:
        for chunk in response.iter_content(2**16):
            bar.update(file.write(chunk))
            if max(size or 0, file.tell()) > limits.ARCHIVE_BYTES:
                raise Fddb360Error(
                    f"{url} is larger than the limit of {limits.ARCHIVE_BYTES:,} bytes."
                )


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut midway; try again"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached, or stopped answering"
    return str(error)
