"""Where a server is, in a form that keeps its password out of messages and tracebacks."""

import ipaddress
import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from recallcheck.model.errors import InvalidInput

_SECRET_PARAMETER = re.compile(r"((?:password|token|api[-_]?key)=)[^\s&]+", re.IGNORECASE)
_USER_INFO = re.compile(r"(://)\S*@")


def redact(text: str) -> str:
    """Hide the credentials of any URL in the text."""
    return _SECRET_PARAMETER.sub(r"\1***", _USER_INFO.sub(r"\1***@", text))


class Address:
    """A server's URL. Only `url`, `username`, `password` and `secrets` reveal credentials."""

    def __init__(self, url: str, schemes: Sequence[str]) -> None:
        # No message quotes the URL: in a malformed one there is no telling what is secret.
        expected = f"url must look like {schemes[0]}://HOST:PORT"
        if not isinstance(url, str):
            raise InvalidInput(f"{expected}; got a {type(url).__name__}")
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.fragment or ("@" in parts.query and not parts.path):
                raise ValueError
            self.port = parts.port
        except ValueError:
            raise InvalidInput(
                f"{expected}, with any / ? # @ [ ] in the password percent-encoded"
            ) from None
        if parts.scheme not in schemes or not parts.hostname:
            raise InvalidInput(expected)
        self.url = url
        self.scheme, self.host, self.path = parts.scheme, parts.hostname, parts.path
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.query = dict(parse_qsl(parts.query))
        self.username = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        secret_values = [v for k, v in self.query.items() if _SECRET_PARAMETER.search(f"{k}=x")]
        secrets = {parts.password or "", self.password, *secret_values}
        secrets |= {quote(secret, safe="") for secret in secrets}
        self.secrets = sorted(filter(None, secrets), key=len, reverse=True)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __repr__(self) -> str:
        return self.origin + self.path.rstrip("/")

    def scrub(self, text: str) -> str:
        """Someone else's text, such as a client's error, without this address's secrets."""
        text = redact(text)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text
