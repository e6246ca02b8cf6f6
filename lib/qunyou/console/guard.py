"""Who may use the console. Every request passes through here first."""

import hmac
import ipaddress
import secrets
import threading
from collections import deque
from collections.abc import Collection
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from flask import Flask, abort, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from qunyou.clock import Clock
from qunyou.web import is_loopback

MOST_WRONG_TOKENS = 10
WRONG_TOKENS_COUNT_FOR = timedelta(minutes=5)
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def csrf_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe(24)))


def _same(given: str, wanted: str) -> bool:
    return bool(wanted) and hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


class Guard:
    def __init__(self, token: str, host: str, names: Collection[str], clock: Clock) -> None:
        self._token, self._clock = token, clock
        self._names = {name.lower() for name in (host, *names)}
        self._any_address = not is_loopback(host)
        self._guard = threading.Lock()
        self._wrong: deque[tuple[datetime, str]] = deque(maxlen=10_000)

    def protect(self, app: Flask) -> None:
        # From the token, so that a login outlasts a restart, and ends when the token changes.
        app.secret_key = hmac.digest(self._token.encode(), b"qunyou console", "sha256")
        # Cookies ignore ports, so two consoles on one machine need two names.
        suffix = hmac.digest(app.secret_key, b"name", "sha256").hex()[:6]
        app.config.update(
            SESSION_COOKIE_NAME=f"qunyou-{suffix}",
            SESSION_COOKIE_SAMESITE="Lax",
            PERMANENT_SESSION_LIFETIME=timedelta(days=14),
        )
        app.before_request(self._screen)
        app.after_request(_with_headers)
        app.add_url_rule("/login", "login", self._login, methods=["GET", "POST"])
        app.add_url_rule("/logout", "logout", _logout, methods=["POST"])

    def _screen(self) -> ResponseReturnValue | None:
        if not self._is_our_host():
            abort(403, "这个域名不在 console.allowed_hosts 里。")
        if request.path.startswith("/api/"):
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            if not (scheme.lower() == "bearer" and self._is_the_token(given)):
                abort(401, "send the console's token as `Authorization: Bearer TOKEN`")
            return None
        if request.endpoint not in ("login", "static") and not session.get("in"):
            return render_template("login.html"), 401
        safe = request.method in ("GET", "HEAD", "OPTIONS")
        if not (safe or _same(request.form.get("csrf", ""), session.get("csrf", ""))):
            abort(403, "页面过期了，请返回刷新后再试。")
        return None

    def _is_our_host(self) -> bool:
        """A page elsewhere can point a name of its own at us, but never a bare address."""
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
            if name in self._names or is_loopback(name):
                return True
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return self._any_address

    def _is_the_token(self, given: str) -> bool:
        now, who = self._clock.now(), request.remote_addr or ""
        with self._guard:
            lately = (by for time, by in self._wrong if abs(now - time) < WRONG_TOKENS_COUNT_FOR)
            if sum(by == who for by in lately) >= MOST_WRONG_TOKENS:
                abort(429, "令牌输错太多次了，5 分钟后再试。")
            if not (right := _same(given.strip(), self._token)):
                self._wrong.append((now, who))
            return right

    def _login(self) -> ResponseReturnValue:
        if request.method != "POST":
            return render_template("login.html")
        if not self._is_the_token(request.form.get("token", "")):
            return render_template("login.html", error="令牌不对。"), 401
        session.clear()
        session["in"] = session.permanent = True
        return redirect(url_for("overview.show"), 303)


def _logout() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("login"), 303)


def _with_headers(response: Response) -> Response:
    for name, value in {**HEADERS, "Cache-Control": "no-store"}.items():
        response.headers.setdefault(name, value)
    return response
