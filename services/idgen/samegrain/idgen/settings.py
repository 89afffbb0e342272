"""The ID layout's settings. The first start fixes them; later, any that is given must match the store."""

import secrets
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
        description="Clusters with different numbers never make the same ID. By default one at random: from the "
        "lower half on etcd, and the upper on SQLite. Fixed at first start on etcd, and on SQLite once it is given.",
    )

    def wanted(self, stored: Layout | None, local: bool) -> Layout:
        """The layout that these settings ask for, with what they leave out taken from the store or the defaults."""
        base = stored or Layout()
        widths = (PRESETS.get(self.layout) or map(int, self.layout.split(","))) if self.layout else base.widths
        time, datacenter, namespace, counter = widths
        layout = Layout(time, datacenter, namespace, counter, to_unix_ms(self.epoch) if self.epoch else base.epoch_ms)
        if self.datacenter is not None:
            return replace(layout, datacenter=self.datacenter)
        numbers = layout.datacenters
        if stored:
            return replace(layout, datacenter=min(stored.datacenter, numbers[-1]))
        half = len(numbers) // 2
        return replace(layout, datacenter=secrets.choice(numbers[half:] if local else numbers[:half]))
