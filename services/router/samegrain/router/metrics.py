"""The router's Prometheus metrics. No label carries a name that a caller chose."""

from prometheus_client import Counter, Gauge

KEYS_ROUTED = Counter("samegrain_router_keys_routed", "Keys looked up here, and not by clients.", ["strategy"])
CHANGES = Counter("samegrain_router_changes", "Writes of maps.", ["kind"])
MAPS = Gauge("samegrain_router_maps", "Shard maps.")
MAPS_AGE = Gauge("samegrain_router_maps_age_seconds", "How long ago this copy of the maps was known to be current.")
WATCHERS = Gauge("samegrain_router_watchers", "Open watches.")
KEYS_RECORDED = Counter("samegrain_router_keys_recorded", "New and displaced keys written to directories.")
LOAD_SAMPLES = Counter("samegrain_router_load_samples", "Samples of load taken or received.")
