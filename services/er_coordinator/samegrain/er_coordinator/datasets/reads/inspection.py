"""What a steward looks at: why two stored records match or do not, and which pairs would teach the model most."""

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import among
from samegrain.datasets.matcher import Matcher
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources.reading import unified_rows
from samegrain.er_coordinator.datasets.reads.lookups import filled
from samegrain.er_coordinator.datasets.runners import for_call
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.auto.explanation import Ruling, find_ruling, reasons
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import pair_numbers
from samegrain.matching.compare.fields import sample_rows
from samegrain.matching.compare.records import read_field
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.review import Answered, questions
from samegrain.matching.model import recipe
from samegrain.matching.model.weights import PRIOR, probability
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.service import Call
from samegrain.tables.formats.arrow_ipc import encode_table

DEFAULT_PAIRS, MAX_PAIRS = 50, 1000
REVIEWED_ROWS = 50_000
"""Of a larger dataset, a sample of so many is searched for doubtful pairs."""


def explain(matcher: Matcher, request: pb.ExplainRecordsRequest, call: Call) -> pb.ExplainRecordsResponse:
    version = matcher.version
    left, right = (version.require(key.source, pa.array([key.id], TEXT)) for key in (request.first, request.second))
    if left[0] == right[0]:
        raise InvalidInput("Give two different records.", "INVALID_OPTIONS")
    assert matcher.index
    rows, number, records = np.append(left, right), pair_numbers(left, right), matcher.index.records
    model = matcher.links.get(tuple(sorted(version.sources[rows].tolist())), matcher.model)
    alone, pairs = model.score(records, left, records, right), matcher.pairs(for_call(call), np.sort(rows)).pairs
    found = pairs.score[pair_numbers(pairs.left, pairs.right) == number]
    own_bits = float(alone.scores[0])
    bits, (first, second) = float(found[0]) if len(found) else own_bits, version.entities[rows].tolist()
    decided = number[0] in pair_numbers(version.decisions["first"], version.decisions["second"])
    together, reaches, ruling = first == second, bits >= model.cut_bits, _ruling(matcher, rows)
    ruling = ruling if ruling and not decided and (ruling.direct or reaches != together) else None
    if ruling and ruling.direct:
        bits = CERTAIN_BITS if ruling.joins else -CERTAIN_BITS
    response = pb.ExplainRecordsResponse(
        together=together,
        reason=ruling.sentence(together) if ruling else _reason(together, reaches, decided),
        rule=ruling.rule if ruling and ruling.joins == together else "",
        first_entity_id=first,
        second_entity_id=second,
        score=float(probability(np.array(bits))),
        threshold=model.cut,
    )
    table, terms = unified_rows(version, rows)[0], alone.terms(model.learned.weights.levels)[0].tolist()
    for field, level, weight in reasons(model, own_bits, alone.levels[0].tolist(), terms):
        ours, theirs = read_field(table, model.alignments[0].get(field)).to_pylist()
        response.comparisons.add(field=field, left=ours, right=theirs, agreement=level, bits=weight)
    if ruling and ruling.direct:
        response.comparisons.add(field="(rule)", agreement=ruling.rule, bits=bits - own_bits)
    elif bits != own_bits:
        response.comparisons.add(field="(other records)", agreement="rivals and shared matches", bits=bits - own_bits)
    response.comparisons.add(
        field="(prior)", agreement="for a candidate pair", bits=model.learned.weights.bounds[PRIOR]
    )
    return response


def _ruling(matcher: Matcher, pair: Rows) -> Ruling | None:
    index, entities = matcher.index, matcher.version.entities
    if not (index and index.model.has_rules):
        return None
    members = np.flatnonzero(among(entities, entities[pair]))
    rows = np.union1d(members, index.holders(index.records, members))
    first, second = np.searchsorted(rows, pair).tolist()
    return find_ruling(index.part(rows), first, second, entities[rows])


def review(matcher: Matcher, request: pb.ReviewPairsRequest, call: Call) -> pb.ReviewPairsResponse:
    if request.count > MAX_PAIRS:
        raise LimitExceeded(f"One review has at most {MAX_PAIRS:,} pairs.", "TOO_MANY_PAIRS")
    version, response = matcher.version, pb.ReviewPairsResponse()
    if not matcher.index:
        return response
    rows = version.rows()
    pairs = matcher.pairs(for_call(call), rows[sample_rows(len(rows), REVIEWED_ROWS)]).pairs
    if request.across_sources:
        pairs = pairs.take(version.sources[pairs.left] != version.sources[pairs.right])
    pool, answered, count = matcher.pool(pairs), Answered.of(*version.constraints()), request.count or DEFAULT_PAIRS
    left, right, bits = questions(pool, pairs, matcher.model.cut_bits, answered, answered.pairs[:0], count)
    if request.with_pool:
        table = pool._replace(weight=pool.weight * np.float32(max(len(rows) / REVIEWED_ROWS, 1))).to_table()
        for at, end in enumerate(Pool._fields[:2]):
            table = table.set_column(at, end, pa.array([*map(version.key_of, pool[at].tolist())], TEXT))
        response.pool, response.recipe = bytes(encode_table(table)), recipe.dumps(matcher.model)
    ends = np.append(left, right).astype(np.int64)
    compared = [column for reading in matcher.model.alignments[0].values() for column in reading.columns]
    table = unified_rows(version, ends)[0]
    records = [
        pb.EntityRecord(source=version.source_of(row), id=version.pages.id(row), values=filled(values))
        for row, values in zip(
            ends.tolist(), table.select([*{*compared} & {*table.column_names}]).to_pylist(), strict=True
        )
    ]
    together = version.entities[left] == version.entities[right]
    for at, score in enumerate(probability(bits)):
        response.pairs.add(first=records[at], second=records[len(left) + at], score=score, together=together[at])
    return response


def _reason(together: bool, reaches: bool, decided: bool) -> str:
    if decided:
        return "You decided this pair yourself."
    if together == reaches:
        return "Their score reaches the threshold." if reaches else "Their score is under the threshold."
    if together:
        return "Their own score is under the threshold: other records, or an earlier model, joined them."
    return "Their score reaches the threshold: other records, or an earlier model, keep them apart."
