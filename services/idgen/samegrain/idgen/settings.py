"""The ID layout's settings. The first start fixes them; later, any that is given must match the store."""

from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel, Field

from samegrain.ids.layout import PRESETS, Layout, to_unix_ms


class Settings(BaseModel):
    layout: str | None = Field(
        None,
        pattern=rf"^({'|'.join(PRESETS)}|[0-9]{{1,2}}(,[0-9]{{1,2}}){{3}})$",
        description="The bits of an ID: default (41,3,7,12), javascript (53 in all), or the widths of "
        "time,datacenter,namespace,counter. Fixed at first start.",
    )
    epoch: datetime | None = Field(
        None, description="The date from which IDs count time, in UTC; 2026-01-01 by default. Fixed at first start."
    )
    datacenter: int | None = Field(
        None,
        description="Clusters with different numbers never make the same ID. By default 0 on etcd, and the "
        "highest number on one machine's SQLite. Fixed at first start.",
    )

    def wanted(self, stored: Layout | None, local: bool) -> Layout:
        """The layout that these settings ask for, with what they leave out taken from the store or the defaults."""
        base = stored or Layout()
        widths = (PRESETS.get(self.layout) or map(int, self.layout.split(","))) if self.layout else base.widths
        time, datacenter, namespace, counter = widths
        layout = Layout(time, datacenter, namespace, counter, to_unix_ms(self.epoch) if self.epoch else base.epoch_ms)
        if self.datacenter is not None:
            return replace(layout, datacenter=self.datacenter)
        highest = (1 << layout.datacenter_bits) - 1
        return replace(layout, datacenter=highest if local and not stored else min(base.datacenter, highest))
