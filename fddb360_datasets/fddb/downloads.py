"""Fetching an archive once and keeping it."""

import hashlib
import sys
import time
from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import discard_drafts, replacing
from fddb360_datasets.home import default_home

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
STALL_SECONDS = 20.0
RETRY_SECONDS = (1.0, 3.0)


def kept_path(url: str) -> Path:
    return default_home() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]


def download(url: str) -> Path:
    """The kept copy of `url`, fetched first if there is none."""
    target = kept_path(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            print(f"Using the download kept at {target}; delete it to fetch anew.", file=sys.stderr)
        else:
            discard_drafts(target)
            with replacing(target) as draft:
                _fetch_with_retries(url, draft)
    return target


def _fetch_with_retries(url: str, path: Path) -> None:
    for pause in (*RETRY_SECONDS, None):
        try:
            return _fetch(url, path)
        except requests.RequestException as error:
            cause, lasting = _explain(error)
            if lasting or pause is None:
                raise Fddb360Error(f"cannot download {url}: {cause}.") from error
            time.sleep(pause)


def _fetch(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=STALL_SECONDS) as response, path.open("wb") as file:
        response.raise_for_status()
        size = response.raw.length_remaining
        name = url.split("?")[0].rsplit("/", 1)[-1]
        with tqdm(desc=name, total=size, unit="B", unit_scale=True) as progress:
            for chunk in response.iter_content(2**16):
                progress.update(file.write(chunk))
                if max(size or 0, file.tell()) > limits.ARCHIVE_BYTES:
                    raise Fddb360Error(
                        f"{url} is larger than the limit of {limits.ARCHIVE_BYTES:,} bytes."
                    )


def _explain(error: requests.RequestException) -> tuple[str, bool]:
    """The cause in plain words, and whether trying again is useless."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered {status} {error.response.reason}", status < 429
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut midway", False
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted", True
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached, or stopped answering", False
    return str(error), True
