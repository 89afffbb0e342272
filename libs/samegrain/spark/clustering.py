"""Clusters a graph that no task can hold, in levels.

At each level, labels spread along the matches for a few hops, and records with one label go to one task, which
clusters them. That settles a small component. A large one is cut up: a task also gets the far ends of its matches, as
guests. A guest that joins a cluster links it to the guest's own, and such links are the graph of the next level, in
which each cluster is one node. Once that graph is small, one task takes all of it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import Pairs, distinct_pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.compare.agreement import value_labels
from samegrain.matching.resolution import SIDES
from samegrain.spark.parts import Held, Parts, distinct, number, record_topics
from samegrain.spark.post import Array, Messages, Post, items

EDGE = np.dtype([("left", "i4"), ("right", "i4"), ("score", "f4")])
"""A pair that must match has an infinite score. One part has all the pairs of a group that must match."""
LABEL = np.dtype([("row", "i4"), ("label", "i4")])
PLACED = np.dtype([("row", "i4"), ("part", "i4"), ("shared", "?")])
"""The part that clusters a node, and whether any other has it as a guest."""
MEMBER = np.dtype([("row", "i4"), ("label", "i4"), ("origin", "i4"), ("alone", "?"), ("best", "f4"), ("cut", "f4")])
"""`origin` waits for the node's final label. Its `best` score is within its cluster, and `cut` across a link."""
RESULT = np.dtype([("row", "i4"), ("label", "i4"), ("score", "f4")])
MANY = 64
"""A node with more edges in one part, or a label with more nodes there, may have too many in all."""
STARS = "stars"
"""A method for the later levels: the nodes with the most edges take their neighbours, and nothing beyond those."""
NODES = "nodes", *record_topics("agreed")
"""Past the first level, the steps pass these on. To read the last level's twice would double Spark's plan each time."""


@dataclass(frozen=True, eq=False)
class Level:
    """It joins nodes best match first. Each mode has a subclass for the first level, which clusters in its way."""

    parts: Parts
    method: str
    cut: float
    """The least score of a match."""
    never: Array
    """Pairs of this level's nodes."""
    distinct_tables: Sequence[int]
    agreeing: Mapping[int, int]
    """The kind of each field that must agree."""
    first: bool = True
    """Whether the nodes are records."""

    @property
    def _node(self) -> np.dtype[Any]:
        """A cluster, named by its first row. It `holds` a row, or -1, of each table without duplicates.

        Its values that must agree travel beside it, as a record under the topic `agreed`.
        """
        return np.dtype([("row", "i4"), ("origin", "i4"), ("holds", "i4", (len(self.distinct_tables),))])

    @property
    def next_method(self) -> str:
        return self.method

    def _matches(self, scores: Array) -> Array:
        return np.asarray(scores >= self.cut)

    def offer_labels(self, post: Post, edges: Array, known: Array | None = None) -> Array:
        """The least label in each component of this part's matches goes to the homes of its nodes, and is returned.

        Edges between nodes that match nothing here are dropped.
        """
        matches = edges[self._matches(edges["score"])]
        rows, ends = number(np.concatenate([matches["left"], matches["right"]]))
        labels = rows if known is None else known["label"][self.parts.places(known["row"], rows)]
        names, places = np.unique(labels, return_inverse=True)
        left, right = places[ends].reshape(2, -1)
        least = cluster("components", len(names), left, right, np.ones(len(left)), cut=0)[0]
        post.keep(
            "edges",
            edges[(self.parts.places(rows, edges["left"]) >= 0) | (self.parts.places(rows, edges["right"]) >= 0)],
        )
        post.send("labels", self.parts.home(rows), offered := items(LABEL, rows, names[least[places]]))
        return offered

    def offer_first(self, post: Post, edges: Array, must: Array, listing: bool) -> None:
        """For a part's scored pairs, and all that `must` match. With `listing`, it keeps its `matches`."""
        if listing:
            post.keep("matches", edges[self._matches(edges["score"])])
        must = must[self.parts.home(must[:, 0]) == post.part]
        self.offer_labels(post, np.concatenate([edges, items(EDGE, *must.T, np.inf)]))

    def offer_again(self, post: Post) -> None:
        """Records that must match are pinned to one task, so that it can refuse the matches that would break a rule."""
        post.forward(*NODES)
        edges = post.read("edges", EDGE)
        offered, must = self.offer_labels(post, edges, post.read("labels", LABEL)), edges[np.isinf(edges["score"])]
        pinned = offered[np.isin(offered["row"], np.append(must["left"], must["right"]))]
        post.send("pinned", self.parts.home(pinned["row"]), pinned)

    def choose_labels(self, post: Post, last: bool = False) -> None:
        """Answers with each node's least label or, the `last` time, with the part that is to cluster it."""
        post.forward("edges", *NODES)
        offered = post.read("labels", LABEL)
        rows, places = np.unique(offered["row"], return_inverse=True)
        labels = np.full(len(rows), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(labels, places, offered["label"])
        if last:
            groups = number(labels)[1]
            most = max(MANY, len(self.parts.rows(post.part)) // len(self.parts))
            labels = np.where(np.bincount(groups)[groups] > most, post.part, self.parts.scatter(labels))
            pinned = post.read("pinned", LABEL)
            labels[np.searchsorted(rows, pinned["row"])] = self.parts.scatter(pinned["label"])
            post.keep("chosen", items(LABEL, rows, labels))
        post.send("labels", post.senders("labels", LABEL), items(LABEL, offered["row"], labels[places]))

    def send_edges(self, post: Post) -> None:
        """Each goes with the end that found it, which so is judged by all its pairs, but not with an end of many."""
        post.forward("chosen", *NODES)
        edges, known = post.read("edges", EDGE), post.read("labels", LABEL)
        rows, ends = number(np.concatenate([edges["left"], edges["right"]]))
        chosen = np.append(known["label"], -1)[self.parts.places(known["row"], rows)][ends].reshape(2, -1)
        degrees, matches = np.bincount(ends)[ends].reshape(2, -1), self._matches(edges["score"])
        finding = (self.parts.home(rows) == post.part)[ends].reshape(2, -1) & (degrees <= MANY)
        ranks = np.where(chosen < 0, np.inf, degrees + MANY * ~finding)
        by_right = ranks[1] < ranks[0]
        to, degree = (np.where(by_right, own[1], own[0]) for own in (chosen, degrees))
        sent = matches | ((to >= 0) & (degree <= MANY) & ((chosen[0] == chosen[1]) | (chosen.min(axis=0) < 0)))
        post.send("edges", to[sent], edges[sent])
        away = matches & (chosen[0] != chosen[1])
        guests = items(LABEL, np.where(by_right, edges["left"], edges["right"])[away], to[away])
        guests = distinct(guests.view(np.int64)).view(LABEL)
        post.send("guests", self.parts.home(guests["row"]), guests)

    def send_nodes(self, post: Post) -> None:
        post.forward("edges")
        chosen, guests = post.read("chosen", LABEL), distinct(post.read("guests", np.int64)).view(LABEL)
        placed = items(PLACED, chosen["row"], chosen["label"], np.isin(chosen["row"], guests["row"]))
        sent = np.concatenate([chosen, guests])
        post.send("placed", sent["label"], placed[np.searchsorted(chosen["row"], sent["row"])])
        if len(sent):
            self._send_nodes(post, sent["label"], sent["row"])

    def _send_nodes(self, post: Post, to: Array, rows: Array) -> None:
        if not self.first:
            nodes = post.read("nodes", self._node)
            post.send("nodes", to, nodes[self.parts.places(nodes["row"], rows)])
            self._send_agreed(post, to, rows)

    def _receive_nodes(self, post: Post) -> Array:
        """Table after table. At the first level, a node follows from its row."""
        nodes = post.read("nodes", self._node)
        if self.first:
            rows = post.read("placed", PLACED)["row"]
            holds = np.where(self.parts.table(rows)[:, None] == self.distinct_tables, rows[:, None], -1)
            nodes = items(self._node, rows, self.parts.home(rows), holds)
        return np.take(nodes, np.argsort(self.parts.rank(nodes["row"])))

    def _receive_values(self, post: Post) -> Held | None:
        return self.parts.receive(post, "agreed") if self.agreeing else None

    def _send_agreed(self, post: Post, to: Array, rows: Array) -> None:
        if self.agreeing:
            agreed = self.parts.receive(post, "agreed")
            self.parts.send(post, "agreed", to, agreed, self.parts.places(agreed.rows, rows))

    def merge(self, post: Post, whole: bool = False) -> None:
        """With `whole`, this task has all of the level."""
        parts, edges = self.parts, post.read("edges", EDGE)
        nodes, values = self._receive_nodes(post), self._receive_values(post)
        rows = nodes["row"].copy()
        placed = items(PLACED, rows, post.part, False) if whole else post.read("placed", PLACED)
        placed = placed[parts.places(placed["row"], rows)]
        pairs = Pairs(parts.places(rows, edges["left"]), parts.places(rows, edges["right"]), edges["score"])
        pairs = pairs.take(np.flatnonzero((pairs.left >= 0) & (pairs.right >= 0)))
        pairs = distinct_pairs(pairs.take(np.argsort(-pairs.score, kind="stable")))
        own = placed["part"] == post.part
        labels = self._cluster(post, nodes, values, pairs, ~own | placed["shared"])

        names = np.full(len(rows), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(names, labels[own], rows[own])
        sizes = np.bincount(labels[own], minlength=len(rows))
        inside = pairs.take((labels[pairs.left] == labels[pairs.right]) & self._matches(pairs.score))
        best, cut = (
            _best(len(rows), inside.take((own[inside.left] & own[inside.right]) == both)) for both in (True, False)
        )
        post.keep("members", items(MEMBER, rows, names[labels], nodes["origin"], sizes[labels] == 1, best, cut)[own])
        outranked = (pairs.score == CERTAIN_BITS) & (labels[pairs.left] != labels[pairs.right])
        listed = inside if len(parts.sizes) == 2 else pairs  # in a link, a pair that lost to a rival is no match
        matches = self._matches(listed.score).sum() if self.first else 0
        post.put("tally", Counter(matches=int(matches), outranked=int(outranked.sum()), guests=int((~own).sum())))

        guests = np.flatnonzero(~own & (sizes[labels] > 0))
        post.send("links", placed["part"][guests], items(EDGE, names[labels[guests]], rows[guests], cut[guests]))
        linked = np.flatnonzero(
            own & np.isin(labels, labels[np.append(guests, np.flatnonzero(own & placed["shared"]))])
        )
        clusters, places = np.unique(names[labels[linked]], return_inverse=True)
        made = items(self._node, clusters, post.part, -1)
        np.maximum.at(made["holds"], places, nodes["holds"][linked])
        post.keep("clusters", made)
        if values and self.agreeing:
            agreed = values.take(parts.places(values.rows, rows[linked])).longest([*self.agreeing], places, clusters)
            parts.send(post, "agreed", post.part, agreed, np.arange(len(clusters)))
        if values and self._checks_links:
            sent = np.append(np.full(len(clusters), post.part), placed["part"][guests])
            parts.send(post, "firsts", sent, values, parts.places(rows, np.append(clusters, names[labels[guests]])))

    def _cluster(self, post: Post, nodes: Array, values: Held | None, pairs: Pairs, shared: Array) -> Array:
        """A label for each node. `shared` marks those that other tasks have too."""
        rows, exclusive = nodes["row"], [nodes["holds"]]
        if values:
            places = self.parts.places(values.rows, rows)
            exclusive += [value_labels(values.records, places, at, kind) for at, kind in self.agreeing.items()]
        method = "components" if self.method == "cohesive" else self.method
        never = self.parts.pairs_among(rows, self.never)
        matches, rules = pairs.take(self._matches(pairs.score)), np.column_stack(exclusive)
        if method != STARS:
            return cluster(method, len(rows), *matches, cut=0, never=never, exclusive=rules)[0]
        order = np.argsort(-np.bincount(np.append(matches.left, matches.right), minlength=len(rows)), kind="stable")
        at = np.argsort(order)
        edges = at[matches.left], at[matches.right], matches.score
        labels = cluster("keep-first", len(rows), *edges, cut=0, never=at[never], exclusive=rules[order])[0]
        return np.asarray(labels[at])

    @property
    def _checks_links(self) -> bool:
        """Whether `_confirmed` is asked. It gets each linked cluster's first record, under the topic `firsts`."""
        return False

    def _confirmed(self, post: Post, links: Array) -> Array:
        raise NotImplementedError

    def link(self, post: Post) -> None:
        """The links to this part's clusters become edges of the next level."""
        parts, members, links = self.parts, post.read("members", MEMBER), post.read("links", EDGE)
        guests = parts.places(members["row"], links["right"])
        links["right"] = members["label"][guests]
        if self._checks_links:
            kept = self._confirmed(post, links) | members["alone"][guests]
            links, guests = links[kept], guests[kept]
        cut = members["cut"].copy()
        np.maximum.at(cut, guests, links["score"])
        members["cut"] = cut
        post.keep("members", members)
        clusters = post.read("clusters", self._node)
        post.send("nodes", parts.home(clusters["row"]), clusters)
        self._send_agreed(post, parts.home(clusters["row"]), clusters["row"])
        self.offer_labels(post, links)
        listed = members[np.isin(members["row"], self.never)]
        post.keep("renamed", items(LABEL, listed["row"], listed["label"]))
        post.put("left", (len(links), len(clusters)))
        post.forward("tally")

    def finish(self, post: Post) -> None:
        """Given the final labels of this part's clusters that joined others, it sends those of their members."""
        members, joined = post.read("members", MEMBER), post.read("results", RESULT)
        places = self.parts.places(joined["row"], members["label"])
        labels = np.where(places < 0, members["label"], np.append(joined["label"], 0)[places])
        scores = np.where(places < 0, members["best"], np.maximum(members["best"], members["cut"]))
        sent = (places >= 0) | ~members["alone"]
        post.send("results", members["origin"][sent], items(RESULT, members["row"], labels, scores)[sent])


def _best(count: int, pairs: Pairs) -> Array:
    best = np.full(count, -np.inf, np.float32)
    for end in (pairs.left, pairs.right):
        np.maximum.at(best, end, pairs.score)
    return best


def distinct_sides(parts: Parts, duplicates: str | None) -> list[int]:
    """Of two linked tables, those that list each thing once."""
    sides = enumerate(SIDES if len(parts.sizes) == 2 else ())
    return [at for at, side in sides if duplicates not in (None, "both", side)]


def with_components(level: Level, offered: Messages) -> Messages:
    """The output of `offer_labels`, with labels that bring each component whole to one task, unless it is too large."""
    joining = Level(level.parts, "components", level.cut, level.never[:0], (), {})
    return offered + find_clusters(joining, offered)[0].step(_offer_components)


def _offer_components(post: Post) -> None:
    found = post.read("results", RESULT)
    post.keep("labels", items(LABEL, found["row"], found["label"]))


def find_clusters(level: Level, offered: Messages, records: Messages | None = None) -> tuple[Messages, Counter[str]]:
    """From the output of `offer_labels`: a RESULT at its home for each row that is not alone.

    The first level's `_send_nodes` also gets the `records`.
    It counts the `matches`, the `guests`, and the pairs with one identifier in which another rule `outranked` it.
    """
    done: list[tuple[Level, Messages]] = []
    tally = Counter[str]()
    while True:
        chosen = offered.step(level.choose_labels).step(level.offer_again)
        chosen = chosen.step(partial(level.choose_labels, last=True)).step(level.send_edges)
        chosen = chosen + records if records and level.first else chosen
        linked = chosen.step(level.send_nodes).step(level.merge).step(level.link).kept()
        done.append((level, linked.only("members")))
        found = linked.only("left", "renamed", "tally").collect()
        edges, clusters = np.sum([(0, 0), *found.objects("left")], axis=0)
        tally = sum(found.objects("tally"), tally)
        renamed = found.read("renamed", LABEL)
        never = renamed["label"][level.parts.pairs_among(renamed["row"], level.never)]
        rules = never, level.distinct_tables, level.agreeing
        level = Level(level.parts, level.next_method, level.cut, *rules, first=False)
        offered = linked.only("edges", "labels", *NODES)
        if edges + clusters <= level.parts.largest or not edges:
            break
    if edges:
        merged = linked.only("edges", *NODES).to_one().step(partial(level.merge, whole=True)).kept()
        tally = sum(merged.only("tally").collect().objects("tally"), tally)
        done.append((level, merged.only("members")))
    results = None
    for level, members in reversed(done):
        results = (members + results if results else members).step(level.finish)
    assert results
    return results, tally
