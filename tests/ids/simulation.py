"""The real issuer, ledger and generator under a seeded schedule of faults, with a model of the store.

Time moves on a coarse grid, clocks are wrong by whole steps of it, and draws fill whole milliseconds. Instances
therefore meet on the same timestamps all the time, and a flaw in the protocol shows as an actual repeat.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count, pairwise
from random import Random

from samegrain.ids.generator import Generator
from samegrain.ids.issuer import RESTORE_LEAD_MS, Issuer
from samegrain.ids.layout import YEAR_MS, Layout
from samegrain.ids.ledger import Ledger

GRID_MS = 500
LEASE_MS = 5_000
SKEWS_MS = [-500, 500, -2_000, 2_000, -8_000, 8_000, -60_000, 60_000, -YEAR_MS, YEAR_MS]
SEQUENCES = "abc"  # one more than a generator remembers


class Repeat(AssertionError):
    pass


@dataclass
class Process:
    issuer: Issuer
    boot_ms: int  # each has its own monotonic clock
    skew_ms: int
    paused_until_ms: int = 0
    reading: tuple | None = None  # read, and not yet acted on
    written: Ledger | None = None  # stored, and the reply not yet seen


class Simulation:
    def __init__(self, seed, issuer=Issuer, generator=Generator, restore_lead_ms=RESTORE_LEAD_MS):
        self.random = random = Random(seed)
        self.seed = seed
        self.kinds, self.restore_lead_ms = (issuer, generator), restore_lead_ms
        self.layout = Layout(41, 1, random.choice([2, 2, 3, 4]), 6, epoch_ms=0)
        self.now_ms = 2 * YEAR_MS
        self.ledger, self.revision = Ledger.new(self.layout), 1
        self.backups = [(self.ledger, self.revision)]
        self.leases = {}
        self.in_flight = []
        self.processes = []
        self.names = map(str, count())
        self.runs = defaultdict(list)
        self.last_ids = {}
        self.users = defaultdict(set)
        self.events = Counter()

        # A restore trusts clocks to be within the tolerance, so a schedule has restores or wild clocks, never both.
        wild = random.random() < 0.6
        self.skews_ms = SKEWS_MS if wild else SKEWS_MS[:6]
        faults = [self.crash, self.crash_loop, self.pause, self.leave, self.lose_lease, self.jump, self.start]
        faults += [self.lose_write, self.lose_reply, self.delay_write]
        faults += [] if wild else [self.back_up, self.restore]
        # Leaving out some faults lets the others pile up.
        self.weights = {self.draw: 30, self.renew: 14, self.step: 12, self.tick: 10, self.deliver: 6}
        self.weights |= {fault: random.choice([0, 1, 1, 3]) for fault in faults}

    def run(self, steps=250):
        for action in self.random.choices(list(self.weights), list(self.weights.values()), k=steps):
            awake = [process for process in self.processes if process.paused_until_ms <= self.now_ms]
            if awake:
                self.events[action.__name__] += 1
                action(self.random.choice(awake))
            else:
                self.start(None)
                self.tick(None)
        self.check()
        return self

    def check(self):
        for sequence, runs in self.runs.items():
            for before, after in pairwise(sorted(runs, key=lambda run: run.start)):
                if after.start < before.stop:
                    raise Repeat(f"{after.start} was issued twice in sequence {sequence}")

    def monotonic_ms(self, process):
        return self.now_ms - process.boot_ms

    # The work of an instance.

    def draw(self, process):
        sequence, size = self.random.choice(SEQUENCES), self.random.choice([1, 70, 150, 150, 150, 1_500])
        for run in process.issuer.issue(sequence, size, self.monotonic_ms(process)):
            assert run.start > self.last_ids.get((process.issuer.name, sequence), 0), "IDs must rise within an instance"
            self.last_ids[process.issuer.name, sequence] = run[-1]
            self.runs[sequence].append(run)
            self.users[run.start >> 6 & self.layout.namespaces - 1].add(process.issuer.name)

    def step(self, process):
        """A third of a round, so that anything can happen between a read, its write and the reply."""
        if process.written:
            process.issuer.confirm(process.written, self.monotonic_ms(process))
            process.written = None
        elif process.reading:
            if (write := self.propose(process)) and self.store(*write):
                process.written = write[0]
        else:
            self.read(process)

    def renew(self, process):
        self.step(process)
        while process.reading or process.written:
            self.step(process)

    def read(self, process):
        self.leases[process.issuer.name] = self.now_ms + LEASE_MS
        live = {name for name, end_ms in self.leases.items() if end_ms > self.now_ms}
        process.reading = self.ledger, self.revision, live

    def propose(self, process):
        if not process.reading:
            self.read(process)
        (ledger, revision, live), process.reading, process.written = process.reading, None, None
        proposal = process.issuer.propose(ledger, live, self.now_ms + process.skew_ms, self.monotonic_ms(process))
        return proposal and (proposal, revision)

    def store(self, ledger, revision):
        if revision != self.revision:
            return False
        shares = Counter(ledger.owners)
        sizes = [shares[member] for member in ledger.members]
        assert not sizes or (sum(sizes) == self.layout.namespaces and max(sizes) - min(sizes) <= 1)
        self.ledger, self.revision = ledger, revision + 1
        return True

    def tick(self, _):
        self.now_ms += GRID_MS * self.random.choice([1, 1, 1, 1, 2, 2, 6, 20])

    # Faults.

    def start(self, _):
        if len(self.processes) < 5:
            (issuer, generator), random = self.kinds, self.random
            start = self.seed % self.layout.namespaces
            issuer = issuer(next(self.names), generator(self.layout, random, max_sequences=2), 0, start=start)
            skew_ms = random.choice(self.skews_ms) if random.random() < 0.4 else 0
            self.processes.append(Process(issuer, self.now_ms, skew_ms))
            self.renew(self.processes[-1])

    def crash(self, process):
        self.processes.remove(process)

    def crash_loop(self, process):
        for _ in range(self.random.randrange(2, 6)):
            self.crash(process)
            self.start(None)
            process = self.processes[-1]
            self.draw(process)
            self.now_ms += GRID_MS * self.random.randrange(3)

    def leave(self, process):
        self.crash(process)
        write = process.issuer.leave(self.ledger), self.revision
        if self.random.random() < 0.8:
            self.store(*write)
        else:
            self.in_flight.append(write)
        self.draw(process)  # a call that was still on its way
        self.start(None)

    def pause(self, process):
        process.paused_until_ms = self.now_ms + self.random.choice([1_000, 6_000, 20_000, 50_000])

    def lose_lease(self, process):
        self.leases.pop(process.issuer.name, None)

    def jump(self, process):
        process.skew_ms = self.random.choice([0, *self.skews_ms])

    def lose_write(self, process):
        self.propose(process)

    def lose_reply(self, process):
        if write := self.propose(process):
            self.store(*write)

    def delay_write(self, process):
        if write := self.propose(process):
            self.in_flight.append(write)

    def deliver(self, _):
        if self.in_flight:
            self.events["late write applied"] += self.store(*self.in_flight.pop())

    def back_up(self, _):
        self.backups.append((self.ledger, self.revision))

    def restore(self, _):
        """As the operator's page has it: stop every instance, restore, raise the ceilings."""
        self.processes, self.in_flight = [], []
        ledger, self.revision = self.random.choice(self.backups)
        self.ledger = ledger.copy()
        self.ledger.raise_ceilings(self.now_ms + self.restore_lead_ms)
        self.now_ms += self.random.choice([0, self.restore_lead_ms])
