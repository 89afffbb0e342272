import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from samegrain.errors import InvalidInput, WrongState
from samegrain.ids.layout import PRESETS, YEAR_MS, Layout, to_unix_ms


def test_decodes_the_documented_bits():
    id = 86_400_001 << 22 | 5 << 19 | 100 << 12 | 4095
    assert Layout().decode(id) == (datetime(2026, 1, 2, 0, 0, 0, 1000, UTC), 5, 100, 4095)


def test_the_javascript_preset_fits_a_double():
    layout = Layout(*PRESETS["javascript"])
    assert layout.decode(2**53 - 1).time.year == 2060
    with pytest.raises(InvalidInput):
        layout.decode(2**53)


@pytest.mark.parametrize("id", [0, -1, 2**63])
def test_refuses_to_decode_what_is_no_id(id):
    with pytest.raises(InvalidInput):
        Layout().decode(id)


@pytest.mark.parametrize(
    "fields", [{"time_bits": 42}, {"counter_bits": 0}, {"namespace_bits": 1}, {"datacenter": 8}, {"datacenter": -1}]
)
def test_refuses_a_layout_that_cannot_work(fields):
    with pytest.raises(InvalidInput):
        Layout(**fields)


@pytest.mark.parametrize("above", [YEAR_MS << 22, 1_800_000_000_000_000_000, 2**62, 9 * 10**18])
def test_the_epoch_that_a_refusal_names_would_do(above):
    layout = Layout()
    with pytest.raises(WrongState) as refusal:
        layout.require_passed(above, YEAR_MS)
    named = datetime.fromisoformat(re.search(r"An epoch of (\S+)", str(refusal.value))[1])
    earlier = replace(layout, epoch_ms=to_unix_ms(named))
    now_ms = layout.epoch_ms + YEAR_MS - earlier.epoch_ms
    earlier.require_passed(above, now_ms)
    assert above < now_ms << 22 < 2**63


def test_no_epoch_is_named_when_none_would_do():
    with pytest.raises(WrongState, match="No epoch"):
        Layout().require_passed(2**63 - 1, YEAR_MS)
