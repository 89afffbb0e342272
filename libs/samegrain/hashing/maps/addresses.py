"""Showing a shard's address, which may be a connection string, without its password."""

import re

# user:PASSWORD@host, with or without a scheme. The last @ ends it, since passwords are often left unescaped.
# In host:5432/db?user=a@b, though, the colon begins a port.
_USER_INFO = re.compile(r"^((?:[\w+.:-]+://)?+[^:/\s]*:)(?!\d{1,5}/[\w.-]*\?\w+=).*(?=@)")
_ORACLE = re.compile(r"^([\w$#.-]+/).*(?=@)")  # user/PASSWORD@host
_NAMED = r"""((?:password|passwd|pwd|secret|token)\s*=\s*)(?:'[^']*'|"[^"]*"|\{[^}]*\}|%s)"""
_PARAMETER = re.compile(_NAMED % r"[^\s&;]*", re.I)
_UP_TO_SEMICOLON = re.compile(_NAMED % "[^;]*", re.I)


def without_password(address: str) -> str:
    for pattern in (_UP_TO_SEMICOLON if ";" in address else _PARAMETER, _ORACLE, _USER_INFO):
        address = pattern.sub(r"\1***", address)
    return address
