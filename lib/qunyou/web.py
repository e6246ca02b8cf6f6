"""HTTP with an overall deadline and a bound on size. `requests` is imported on first use."""

import contextlib
import ipaddress
import json
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from qunyou import __version__
from qunyou.errors import QunyouError

if TYPE_CHECKING:
    import requests

MEGABYTE = 2**20
MOST_REDIRECTS = 5
CONNECT_SECONDS = 10

Fault = Literal["unreachable", "timeout", "broken", "too large", "forbidden"]
_Route = Literal["local", "trusted", "public"]
_sessions = threading.local()


class WebError(QunyouError):
    """No complete answer came. Only after `unreachable` or `forbidden` was surely nothing sent."""

    def __init__(self, fault: Fault, text: str) -> None:
        super().__init__(text)
        self.fault = fault


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    url: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """The parsed body; None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def request(
    method: str,
    url: str,
    *,
    seconds: float,
    trusted: bool = False,
    most_bytes: int = 8 * MEGABYTE,
    **options: Any,
) -> Response:
    """Make one request, with `requests`' options. Any status is an answer; else raise WebError.

    Only a `trusted` address (one from the settings) may be private, before or after a redirect.
    """
    import requests
    import urllib3

    deadline = time.monotonic() + seconds
    host = "the address"

    def on_headers(response: "requests.Response", **_: object) -> None:
        if response.is_redirect:
            response.close()  # Or `requests` would read its body, however long.
        if time.monotonic() > deadline:
            raise requests.Timeout

    try:
        host = urlsplit(url).hostname or host
        route: _Route = "public" if not trusted else "local" if is_loopback(host) else "trusted"
        with _session(route).request(
            method,
            url,
            stream=True,
            timeout=(min(seconds, CONNECT_SECONDS), seconds),
            hooks={"response": on_headers},
            **options,
        ) as response:
            body = b"" if response.is_redirect else _read(response, deadline, most_bytes)
            return Response(response.status_code, response.headers, body, response.url)
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _explain(error, host, seconds, late=time.monotonic() >= deadline) from error


def _read(response: "requests.Response", deadline: float, most_bytes: int) -> bytes:
    """Keep-alive blanks restart a socket's timeout, so that alone would never end the wait."""
    raw, body = response.raw, bytearray()

    def interrupt() -> None:
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has just finished.
            raw.shutdown()

    # A connection that won't be reused has given up its socket, and takes a thread to cut short.
    sock = raw.connection.sock if raw.connection else None
    watchdog = None if sock else threading.Timer(deadline - time.monotonic(), interrupt)
    if watchdog:
        watchdog.daemon = True
        watchdog.start()
    try:
        while (left := deadline - time.monotonic()) > 0:
            if sock and raw.connection:
                sock.settimeout(left)
            if not (chunk := raw.read1(65536, decode_content=True)):
                break
            body += chunk
            if len(body) > most_bytes:
                raise WebError("too large", f"the answer is over {most_bytes:,} bytes")
    finally:
        if watchdog:
            watchdog.cancel()
    if time.monotonic() >= deadline:
        raise TimeoutError
    return bytes(body)


def _explain(error: Exception, host: str, seconds: float, *, late: bool) -> WebError:
    import requests
    import urllib3
    from requests_hardened.ip_filter import InvalidIPAddress

    if isinstance(error, InvalidIPAddress):
        return WebError("forbidden", f"{host} leads to a private address, which is never fetched")
    if isinstance(error, ValueError):
        return WebError("forbidden", "not a valid http(s) request")
    # urllib3 wraps failures to connect in MaxRetryError, and later ones in other types.
    if error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError):
        bad_tls = isinstance(error, requests.exceptions.SSLError)
        return WebError("unreachable", f"can't connect to {host}{' (TLS)' if bad_tls else ''}")
    if late or isinstance(error, requests.Timeout):
        return WebError("timeout", f"{host} gave no answer within {seconds:.0f} s")
    return WebError("broken", f"the connection to {host} failed ({type(error).__name__})")


def _session(route: _Route) -> "requests.Session":
    session: requests.Session | None = getattr(_sessions, route, None)
    if session is None:
        session = _new_session(route)
        setattr(_sessions, route, session)
    session.cookies.clear()  # One chat's page must not see another's visit.
    return session


def _new_session(route: _Route) -> "requests.Session":
    import requests

    session: requests.Session
    if route == "public":
        from requests_hardened import Config, HTTPSession

        session = HTTPSession(
            Config(
                ip_filter_enable=True,
                ip_filter_allow_loopback_ips=False,
                never_redirect=False,
                default_timeout=None,
            )
        )
    else:
        session = requests.Session()
    # A proxy can't reach our loopback, and would resolve a member's link out of the filter's sight.
    session.trust_env = route == "trusted"
    session.max_redirects = MOST_REDIRECTS
    session.headers["User-Agent"] = f"qunyou/{__version__}"
    return session
