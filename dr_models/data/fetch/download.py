"""Downloads from GEO, or from the mirror that DR_MODELS_GEO_URL names."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from tqdm import tqdm

from dr_models.errors import UserError
from dr_models.storage.disk import writing
from dr_models.storage.files import atomic

MIRROR = "DR_MODELS_GEO_URL"
FILE_TREE, WEB_SITE = "https://ftp.ncbi.nlm.nih.gov/geo", "https://www.ncbi.nlm.nih.gov/geo"
_RETRY = urllib3.Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
_ATTEMPTS = 3  # at a download that breaks off, which urllib3 does not retry
_TIMEOUT = 10, 60  # seconds to connect, and without a byte


class Absent(UserError):
    """GEO has no such file."""


def read_page(path: str) -> str:
    with _opened(FILE_TREE, path) as response:
        return response.text


def download(site: str, path: str, target: Path, last_line: bytes | None = None) -> None:
    """Save a gzipped file whole, or not at all. With `last_line`, what follows that line is not fetched."""
    for _ in range(_ATTEMPTS):
        try:
            with _opened(site, path) as response, writing(target), atomic(target) as draft:
                if "text/html" in response.headers.get("Content-Type", ""):  # NCBI's way to say so
                    raise Absent(f"{response.url} is a web page, and not the file.")
                size = None if last_line else int(response.headers.get("Content-Length", 0)) or None
                with tqdm.wrapattr(
                    response.raw, "read", size, desc=target.name, disable=None, leave=False
                ) as raw:
                    _save(raw, draft, last_line)
            return
        except (urllib3.exceptions.HTTPError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            cause = error
    raise UserError(
        f"The download of {target.name} was cut short or damaged {_ATTEMPTS} times ({cause}). "
        "Nothing of it was kept; try again later."
    ) from cause


def _save(source: IO[bytes], draft: Path, last_line: bytes | None) -> None:
    if last_line is None:
        with draft.open("wb") as file:
            shutil.copyfileobj(source, file)
        with gzip.open(draft) as saved:
            saved.seek(0, os.SEEK_END)  # which checks its length and checksum
        return
    with gzip.open(source) as lines, gzip.open(draft, "wb", compresslevel=3) as kept:
        for line in lines:
            kept.write(line)
            if line.startswith(last_line):
                return


@contextmanager
def _opened(site: str, path: str) -> Iterator[requests.Response]:
    mirror = os.environ.get(MIRROR, "").strip().rstrip("/")
    url = f"{mirror or site}/{path}"

    def stay_on_mirror(response: requests.Response, **_: Any) -> None:
        onward = urljoin(response.url, response.headers.get("Location", ""))
        if mirror and response.is_redirect and urlsplit(onward).netloc != urlsplit(mirror).netloc:
            raise UserError(f"{url} leads on to {onward}. With {MIRROR} set, no other host is contacted.")

    with requests.Session() as session:
        session.mount(url, requests.adapters.HTTPAdapter(max_retries=_RETRY))
        session.headers["Accept-Encoding"] = "identity"
        try:
            response = session.get(url, stream=True, timeout=_TIMEOUT, hooks={"response": stay_on_mirror})
            if response.status_code == 404:
                raise Absent(f"{url} does not exist.")
            response.raise_for_status()
            yield response
        except requests.RequestException as error:
            what = (
                "failed"
                if isinstance(error, requests.HTTPError | requests.exceptions.RetryError)
                else "cannot be reached"
            )
            raise UserError(
                f"GEO {what} at {url} ({type(error).__name__}). Check the network"
                f"{f' and {MIRROR}' if mirror else ''} and try again, or give a downloaded file."
            ) from error
