import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.expressions import block_keys, parse_block

TABLE = pa.table(
    {
        "name": ["Émile Zola", "emil  ZOLA", "Emile Roux", None, "李小龙"],
        "phone": ["+1 555-0101", "(555) 0101", "none", "", "5550102"],
        "price (EUR), net": [1.0, 1.0, 2.0, 2.0, None],
    }
)


@pytest.mark.parametrize(
    ("expression", "keys"),
    [
        ("name", [0, 1, 2, -1, 3]),
        ("prefix(name, 4)", [0, 0, 0, -1, 1]),
        (" PREFIX ( Name , 99 ) ", [0, 1, 2, -1, 3]),
        ("first_word(name)", [0, 1, 0, -1, 2]),
        ("last_word(name)", [0, 0, 1, -1, 2]),
        ("suffix(digits(phone), 7)", [0, 0, -1, -1, 1]),
        ("price (EUR), net", [0, 0, 1, 1, -1]),
        ('prefix(name, 1) + "price (EUR), net"', [0, 0, 1, -1, -1]),
        ("prefix(name,1),'price (EUR), net'", [0, 0, 1, -1, -1]),
    ],
)
def test_keys(expression, keys):
    assert block_keys(parse_block(expression, [TABLE]), [TABLE], raw=False).tolist() == keys


@pytest.mark.parametrize("expression", ["prefix(name=who, 3)", "prefix(name, 3)=prefix(last_word(who), 3)"])
def test_each_side_of_a_link_may_have_its_own_term(expression):
    tables = [TABLE, pa.table({"who": ["Emilia", "Zola"]})]
    assert block_keys(parse_block(expression, tables), tables, raw=False).tolist() == [0, 0, 0, -1, 1, 0, 2]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("prefx(name, 3)", "Did you mean 'prefix'"),
        ("prefix(name)", "a length"),
        ("prefix(name, 0)", "a length"),
        ("prefix(name, 3", "closing bracket"),
        ("name +", "column is missing"),
        ("name)", "out of place"),
        ("name=phone", "only when linking"),
        ("price (EUR), nett", "needs quotes here. Choose from 'price .EUR., net'"),
        ("digits(" * 50, "nest"),
        ("name+" * 500, "longer than"),
    ],
)
def test_a_bad_expression_says_why(expression, message):
    with pytest.raises(InvalidInput, match=message):
        parse_block(expression, [TABLE])


PIECES = ["prefix(", "suffix(", "digits(", "last_word(", "name", "phone", ", 2)", *"()),+= \"'3\n\0"]


@settings(max_examples=600, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12), st.integers(1, 2))
def test_any_expression_gives_keys_or_a_clear_error(expression, n_tables):
    tables = [TABLE] * n_tables
    try:
        parts = parse_block(expression, tables)
    except InvalidInput as error:
        assert error.reason in ("INVALID_BLOCK", "UNKNOWN_COLUMN")
    else:
        assert len(block_keys(parts, tables, raw=False)) == len(TABLE) * n_tables
