"""The Flask application: its pages, and what is shown when one fails."""

import json
import logging
from collections.abc import Collection
from typing import Any

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from qunyou import __version__
from qunyou.console import wording
from qunyou.console.guard import Guard, csrf_token
from qunyou.console.pages import PAGES
from qunyou.console.site import Site
from qunyou.errors import QunyouError, UsageError
from qunyou.masking import mask_secrets
from qunyou.web import MEGABYTE

log = logging.getLogger(__name__)

MOST_UPLOAD_BYTES = 50 * MEGABYTE
_CAUSES = {404: "没有这个页面。", 405: "这个地址不能直接打开。", 413: "太大了：一次最多 50 MB。"}


def create_app(site: Site, token: str, host: str, names: Collection[str] = ()) -> Flask:
    app = Flask(__name__)
    app.extensions["qunyou"] = site
    app.config.update(MAX_CONTENT_LENGTH=MOST_UPLOAD_BYTES, MAX_FORM_MEMORY_SIZE=4 * MEGABYTE)
    app.jinja_options = {"finalize": _masked, "trim_blocks": True, "lstrip_blocks": True}
    shared = {"csrf_token": csrf_token, "site": site, "version": __version__}
    app.jinja_env.globals.update(shared, say=wording)
    Guard(token, host, names, site.clock).protect(app)
    for page in PAGES:
        app.register_blueprint(page)
    app.register_error_handler(Exception, _failed)
    app.after_request(_masked_json)
    return app


def _masked(value: Any) -> Any:
    """Each value on its way into a page, before escaping could disguise a secret in it."""
    if value is None or isinstance(value, Markup):
        return value or ""
    return mask_secrets(str(value))


def _masked_json(response: Response) -> Response:
    if response.is_json:
        text = json.dumps(json.loads(response.get_data()), ensure_ascii=False)
        response.set_data(mask_secrets(text) + "\n")
    return response


def _failed(error: Exception) -> ResponseReturnValue:
    for_a_script = request.path.startswith("/api/")
    if isinstance(error, HTTPException):
        status, cause = error.code or 500, error.description or ""
        cause = cause if for_a_script else _CAUSES.get(status, cause)
    elif isinstance(error, QunyouError):
        status, cause = 400 if isinstance(error, UsageError) else 409, str(error)
    else:
        log.error("the console's %s failed", request.endpoint, exc_info=error)
        status, cause = 500, "出了意料之外的错，详情在日志里。"
    if for_a_script:
        return {"error": cause}, status
    return render_template("failed.html", cause=cause), status
