"""The state of one review, shared by every tab: the answers, the latest result, and the thread that renews it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from samegrain.errors import Conflict, NotFound, SamegrainError, Unavailable, WrongState
from samegrain.logs import log
from samegrain.review.answers import WORDS, Answer, Answers, Changes, Pair
from samegrain.review.snapshot import Difference, Snapshot
from samegrain.review.subject import Subject

PAUSE_S, MOST_WAITING = 5.0, 10
"""A slow job starts once the answers pause for as long as the last one took, up to PAUSE_S, or so many wait."""


@dataclass(frozen=True)
class Action:
    """What one press of a button changed, so that it can be undone."""

    description: str
    before: Changes
    after: Changes
    previous: int
    """The number of the same tab's action before it, or 0."""


class Session:
    def __init__(self, subject: Subject, reviewer: str) -> None:
        self.subject, self._reviewer = subject, reviewer
        self.answers: Answers = subject.answers()
        """Replaced at each change, so that a reader needs no lock."""
        began_s = time.monotonic()
        self.snapshot = self._first = subject.run(self.answers)
        self.difference: Difference = self.snapshot.difference(self._first)
        self.actions: dict[int, Action] = {}
        self.generation, self.error = 0, ""
        self._took_s, self._due_s = time.monotonic() - began_s, 0.0
        self._changes = self._applied = 0
        self._closed = False
        self._state, self._running = threading.Condition(), threading.Lock()
        threading.Thread(target=self._renew_when_due, name="review", daemon=True).start()

    @property
    def updating(self) -> bool:
        return self._applied < self._changes

    def answer(self, pair: Pair, answer: Answer, previous: int) -> int:
        """Gives the action's number, as `change` does."""
        with self._writing():
            earlier = self.answers.get(pair)
            earlier = earlier if earlier and earlier.holds_for(answer.drawn_from) else None
            if earlier and earlier.match != answer.match:
                raise Conflict(
                    f"That pair had been answered “{WORDS[earlier.match]}” meanwhile, and keeps that answer. "
                    "You can withdraw it under Answers."
                )
            if earlier:
                return previous
            return self._act(
                f"You answered “{WORDS[answer.match]}” for {pair[0]} and {pair[1]}.", {pair: answer}, previous
            )

    def change(self, description: str, changes: Callable[[Answers], Changes], previous: int = 0) -> int:
        """Store what `changes` makes of the answers, as an action. Gives its number."""
        with self._writing():
            return self._act(description, changes(self.answers), previous)

    def undo(self, number: int) -> Action:
        with self._writing():
            if not (action := self.actions.get(number)):
                raise NotFound("There is nothing more to undo here. Any answer can be withdrawn under Answers.")
            if any(self.answers.get(pair) != answer for pair, answer in action.after.items()):
                raise Conflict("Those answers have been changed since, so they are left as they are.")
            self._store(action.before)
            return self.actions.pop(number)

    def stored(self) -> Answers:
        """With those that another review has added."""
        with self._state:
            self._adopt(self.subject.answers())
            return self.answers

    def settle(self, timeout_s: float | None = None) -> Snapshot:
        """The result with all the answers so far, unless the time runs out."""
        with self._state:
            self.stored()
            self._changes += bool(self.error)  # try again
            wanted, self._due_s = self._changes, 0.0
            self._state.notify_all()
            if self._state.wait_for(lambda: self._applied >= wanted, timeout_s) and self.error:
                raise WrongState(self.error)
            return self.snapshot

    def renew(self, run: Callable[[Answers], Snapshot]) -> None:
        """Show what `run` gives for the stored answers."""
        with self._running, self._applying() as answers:
            began_s = time.monotonic()
            snapshot = run(answers)
            self._took_s = time.monotonic() - began_s
            self.snapshot, self.difference, self.error = snapshot, snapshot.difference(self._first), ""

    def close(self) -> None:
        with self._state:
            self._closed = True
            self._state.notify_all()

    @contextmanager
    def _applying(self) -> Iterator[Answers]:
        with self._state:
            changes = self._changes
            answers = self.answers = self.subject.answers()
        yield answers
        self._mark_applied(changes)

    def _mark_applied(self, changes: int) -> None:
        with self._state:
            self._applied, self.generation = max(self._applied, changes), self.generation + 1
            self._state.notify_all()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._state, self.subject.labels.locked():
            try:
                self.stored()
                yield
            except Unavailable as error:
                raise Unavailable(f"That may not have been saved, so try it again. The cause: {error}") from None

    def _act(self, description: str, changes: Changes, previous: int) -> int:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        after = {pair: own and replace(own, reviewer=self._reviewer, time=now) for pair, own in changes.items()}
        before = {pair: self.answers.get(pair) for pair in after}
        self._store(after)
        number = time.time_ns()  # so that a tab left open over a restart undoes nothing else
        self.actions[number] = Action(description, before, after, previous)
        return number

    def _store(self, changes: Changes) -> None:
        self.subject.store(changes, self.answers)
        kept = {pair: answer for pair, answer in self.answers.items() if pair not in changes}
        self._adopt(kept | {pair: answer for pair, answer in changes.items() if answer})

    def _adopt(self, answers: Answers) -> None:
        differences, self.answers = self.answers.items() ^ answers.items(), answers
        if any(answer.decides for _, answer in differences):
            self._changes += 1
            waits = self._changes - self._applied < MOST_WAITING
            self._due_s = time.monotonic() + min(self._took_s, PAUSE_S) if waits else 0.0
            self._state.notify_all()

    def _renew_when_due(self) -> None:
        while True:
            with self._state:
                while not self._closed and not (self.updating and time.monotonic() >= self._due_s):
                    self._state.wait(self._due_s - time.monotonic() if self.updating else None)
                changes = self._changes
            if self._closed:
                return
            try:
                self.renew(self.subject.run)
            except Exception as error:  # the answers are saved, and the page goes on with the last result
                if not (self._closed or isinstance(error, SamegrainError)):
                    log.exception("cannot renew the result")
                self.error = f"The result could not be updated: {error}"
                self._mark_applied(changes)
