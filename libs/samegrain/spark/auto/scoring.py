"""Scores a pair in the part that found it, so that a record which many others find adds work to none."""

from dataclasses import dataclass

import numpy as np

from samegrain.matching.auto.pairs import lowest_kept
from samegrain.matching.auto.rules import CERTAIN_BITS, kept_apart
from samegrain.matching.blocking.search import Pairs, distinct_pairs
from samegrain.matching.compare.fields import read_only
from samegrain.matching.model.graph import (
    NEIGHBOURS,
    Graph,
    Neighbours,
    as_graph,
    best_neighbours,
    correct_once,
)
from samegrain.matching.model.model import Model
from samegrain.matching.model.network import FACTS
from samegrain.matching.model.scoring import judge
from samegrain.matching.model.weights import compare
from samegrain.spark.auto.candidates import CANDIDATE
from samegrain.spark.parts import Parts, number
from samegrain.spark.post import Array, Post, items

PAIR = np.dtype([("left", "i4"), ("right", "i4"), ("score", "f4"), ("likeness", "f2")])
OPEN = np.dtype([("pair", "i4"), ("first_score", "f4"), ("facts", "f2", (FACTS,))])
"""A pair that the graph corrects."""
ADJUSTMENT = np.dtype([("pair", "i4"), ("bits", "f4")])
NEIGHBOUR = np.dtype([("other", "i4"), ("score", "f2"), ("likeness", "f2")])
END = np.dtype([("row", "i4"), ("neighbour", NEIGHBOUR)])
LIST = np.dtype([("row", "i4"), ("count", "u1")])


def send_records(parts: Parts, post: Post) -> None:
    held, wanted = parts.stored(post), post.read("wanted", np.int32)
    parts.send(post, "compared", post.senders("wanted", np.int32), held, wanted - held.rows[:1])


@dataclass(frozen=True, eq=False)
class Scorer:
    parts: Parts
    model: Model

    def score(self, post: Post) -> None:
        parts, model, found = self.parts, self.model, post.read("candidates", CANDIDATE)
        held = parts.receive(post, "compared")
        left, right = parts.places(held.rows, found.view(np.int32)).reshape(-1, 2).T
        pairs = distinct_pairs(Pairs(left, right, np.zeros(len(left), np.float32)))
        if parts.passes:
            blocks = held.blocks[pairs.left]
            pairs = pairs.take(((blocks == held.blocks[pairs.right]) & (blocks >= 0)).any(axis=1))
        post.put("compared", len(pairs.left))
        records, index = held.records, parts.index(model, held)
        compared = compare(model.frequencies, model.learned.weights, records, pairs.left, records, pairs.right)
        pairs = pairs._replace(score=np.where(compared.settled, compared.scores, np.nan))
        pairs = pairs.take(~(pairs.score < lowest_kept(model)))
        pairs.score[kept_apart(index, pairs)] = -CERTAIN_BITS

        doubtful = np.flatnonzero(np.isnan(pairs.score))
        judged = judge(model.scorer, records, pairs.left[doubtful], records, pairs.right[doubtful])
        pairs.score[doubtful] = judged.scores
        graph = as_graph(pairs, doubtful, judged.facts, -1, model.learned.outcome)
        post.keep("adjustments", items(ADJUSTMENT, doubtful, judged.adjustments)[judged.adjustments != 0])
        post.keep("open", chosen := items(OPEN, graph.open, pairs.score[graph.open], graph.facts))
        scored = items(PAIR, held.rows[pairs.left], held.rows[pairs.right], pairs.score, graph.likeness)
        post.keep("pairs", scored)
        send_ends(parts, post, scored, chosen)


def send_ends(parts: Parts, post: Post, pairs: Array, chosen: Array) -> None:
    """Tell each record's home of its best pairs here, and ask for the neighbours that the open pairs need."""
    rows, places = number(np.concatenate([pairs["left"], pairs["right"]]))
    left, right = places.reshape(2, -1)
    around, homes = best_neighbours(left, right, pairs["score"], np.ones(len(rows), bool)), parts.home(rows)
    own, (which, others) = np.repeat(np.arange(len(rows)), np.diff(around.starts)), around.lists.T
    neighbours = items(NEIGHBOUR, rows[others], pairs["score"][which], pairs["likeness"][which])
    post.send("ends", homes[own], items(END, rows[own], neighbours))
    wanted = np.zeros(len(rows), bool)
    wanted[left[chosen["pair"]]] = wanted[right[chosen["pair"]]] = True
    post.send("wanted", homes[wanted], rows[wanted])


def send_neighbours(parts: Parts, post: Post) -> None:
    post.forward("pairs", "open", "adjustments", "compared")
    rows, ends = parts.rows(post.part), post.read("ends", END)
    # A pair that both its records found comes twice.
    ends = np.take(
        ends, np.unique(ends["row"].astype(np.int64) << 32 | ends["neighbour"]["other"], return_index=True)[1]
    )
    wanted, listed = post.read("wanted", np.int32) - rows[:1], np.zeros(len(rows) + 1, bool)
    listed[wanted] = True
    elsewhere = np.full(len(ends), len(rows))
    around = best_neighbours(ends["row"] - rows[:1], elsewhere, ends["neighbour"]["score"], listed)
    heads = items(LIST, rows[wanted], np.minimum(np.diff(around.starts)[wanted], NEIGHBOURS))
    values = np.take(ends["neighbour"], around.lists[:, 0])
    post.send_lists("neighbours", post.senders("wanted", np.int32), heads, values, around.starts[wanted])


def corrected(parts: Parts, model: Model, turn: int, post: Post) -> Array:
    """This part's pairs after one more of the graph's rounds."""
    pairs, chosen = post.read("pairs", PAIR), post.read("open", OPEN)
    heads, values, starts = post.read_lists("neighbours", LIST, NEIGHBOUR)
    own = np.take(pairs, chosen["pair"])
    # The graph has the open pairs, then an entry for each neighbour in each list. The rows with lists come first.
    rows, places = number(np.concatenate([heads["row"], own["left"], own["right"], values["other"]]))
    left, right, others = np.split(places[len(heads) :], [len(own), 2 * len(own)])
    scores, likeness = (np.append(own[name], values[name]).astype(np.float32) for name in ("score", "likeness"))
    lists = np.column_stack([np.arange(len(own), len(scores), dtype=np.int32), others])
    around = Neighbours(read_only(scores), np.pad(starts, (0, len(rows) - len(heads)), "edge"), lists)
    smaller = int(parts.sizes[0] > parts.sizes[1]) if len(parts.sizes) == 2 else -1
    facts, places = chosen["facts"].astype(np.float32), np.arange(len(own), dtype=np.int32)
    graph = Graph(left, right, chosen["first_score"], likeness, places, facts, smaller, model.learned.outcome)
    pairs["score"][chosen["pair"]] = correct_once(model.networks.graph[turn], graph, around)[: len(own)]
    return pairs


def correct_and_send(parts: Parts, model: Model, turn: int, post: Post) -> None:
    post.forward("open", "adjustments", "compared")
    post.keep("pairs", pairs := corrected(parts, model, turn, post))
    send_ends(parts, post, pairs, post.read("open", OPEN))


def final_pairs(parts: Parts, model: Model, post: Post) -> Pairs:
    pairs, added = corrected(parts, model, len(model.networks.graph) - 1, post), post.read("adjustments", ADJUSTMENT)
    pairs["score"][added["pair"]] += added["bits"]
    return Pairs(pairs["left"], pairs["right"], pairs["score"])
