"""Paged lists, on both sides of a call: requests have `page_size` and `page_token`, replies `next_page_token`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")


def take_page(
    items: Iterable[Item], asked: int, most: int, token: Callable[[Item], str] = str
) -> tuple[list[Item], str]:
    """The first `asked` items, or `most` if that is fewer or none were asked for, and the token of the next page."""
    size = asked if 0 < asked < most else most
    page = list(islice(items, size + 1))
    return page[:size], token(page[size - 1]) if len(page) > size else ""


def all_pages(method: Callable[[Any], Item], request: Any) -> Iterator[Item]:
    while True:
        page: Any = method(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
