"""The ID service's Prometheus metrics. No label carries a name that a caller chose."""

from prometheus_client import Counter, Gauge

ISSUED = Counter("samegrain_ids_issued", "IDs handed out.")
WAITS = Counter("samegrain_ids_waits", "Pauses of a call for the clock or for a ceiling.")
RENEWALS = Counter("samegrain_ids_renewals", "Rounds with the ledger, by outcome.", ["outcome"])
RESERVE = Gauge("samegrain_ids_reserve_seconds", "How long this instance could go on serving without the store.")
NAMESPACES = Gauge("samegrain_ids_namespaces", "Namespaces that this instance owns, by state.", ["state"])
SEQUENCES = Gauge("samegrain_ids_sequences", "Sequences in memory.")
TIME_LEFT = Gauge("samegrain_ids_time_left_seconds", "Time until the layout's time bits run out.")
CLOCK_ERROR = Gauge("samegrain_ids_clock_error_seconds", "The wall clock less the time that this instance goes by.")
