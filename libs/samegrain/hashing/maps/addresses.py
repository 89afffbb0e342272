"""Showing a shard's address, which may be a connection string, without its password."""

import re

# user:PASSWORD@host, with or without a scheme. The last @ ends it, since passwords are often left unescaped.
_USER_INFO = re.compile(r"^((?:[\w+.:-]+://)?+[^:/\s]*:).*(?=@)")
_PARAMETER = re.compile(r"""((?:password|passwd|pwd|secret|token)\s*=\s*)('[^']*'|"[^"]*"|\{[^}]*\}|[^\s&;]*)""", re.I)


def without_password(address: str) -> str:
    return _USER_INFO.sub(r"\1***", _PARAMETER.sub(r"\1***", address))
