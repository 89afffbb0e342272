"""Serves the page on loopback, to those who know this run's secret."""

import hmac
import secrets
from collections.abc import Iterable
from typing import Any

import jinja2
import waitress.server
from flask import Flask
from flask.logging import default_handler
from werkzeug.wrappers import Request, Response

from samegrain.errors import WrongState
from samegrain.review.answers import WORDS
from samegrain.review.dataset import Dataset
from samegrain.review.questions import Sampler
from samegrain.review.screens.pages import pages
from samegrain.review.screens.settings import settings
from samegrain.review.session import Session
from samegrain.tables.files import counted

HOSTS = ("127.0.0.1", "localhost")
"""On any port, since a tunnel may have its own."""
MAX_REQUEST_BYTES = 1 << 20
THREADS = 8
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server:
    """The secret is the first part of every path. A cookie would be sent to every other port of the host too."""

    def __init__(self, session: Session, port: int = 0) -> None:
        self._app, self._secret = _create_app(session), secrets.token_urlsafe(24)
        limits: dict[str, Any] = {"threads": THREADS, "max_request_body_size": MAX_REQUEST_BYTES}
        try:
            server: Any = waitress.server.create_server(self._guarded, host=HOSTS[0], port=port, **limits)
        except OSError as error:
            raise WrongState(f"Cannot listen on port {port}: {error.strerror}.", "PORT_IN_USE") from None
        self._server, self.url = server, f"http://{HOSTS[0]}:{server.effective_port}/{self._secret}/"

    def run(self) -> None:
        """Until Ctrl-C."""
        self._server.run()

    def _guarded(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        def with_headers(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, [own for own in headers if own[0] not in HEADERS] + [*HEADERS.items()], *rest)

        if refusal := self._refusal(Request(environ)):
            return Response(refusal, 403)(environ, with_headers)
        mounted = {"SCRIPT_NAME": f"/{self._secret}", "PATH_INFO": environ["PATH_INFO"][len(self._secret) + 1 :]}
        return self._app(environ | mounted, with_headers)

    def _refusal(self, request: Request) -> str:
        host = request.headers.get("Host", "")
        if host.rsplit(":", 1)[0] not in HOSTS:
            return f"This page answers only at {' or '.join(HOSTS)}."
        if request.origin != f"http://{host}" and (request.origin or request.method not in ("GET", "HEAD")):
            return "This request did not come from the review's own page."
        if not hmac.compare_digest(request.path[1:].partition("/")[0].encode(), self._secret.encode()):
            return "Open the whole address that `samegrain review` printed. It is new at each start."
        return ""


def _create_app(session: Session) -> Flask:
    app = Flask(__name__)
    app.jinja_options = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters |= {"number": "{:,.0f}".format, "counted": counted, "percent": _percent}
    app.jinja_env.globals |= {"review": session, "is_dataset": isinstance(session.subject, Dataset), "words": WORDS}
    app.extensions |= {"session": session, "sampler": Sampler()}
    app.logger.addHandler(default_handler)  # an embedded client keeps the package's log silent
    app.register_blueprint(pages)
    app.register_blueprint(settings)
    return app


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.0%}"
