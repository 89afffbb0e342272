"""The balancers, by the names that users give."""

from samegrain.balancing import classic
from samegrain.balancing.adaptive import Adaptive
from samegrain.balancing.workload import Balancer
from samegrain.errors import InvalidInput

DEFAULT_BALANCER = "adaptive"
BALANCERS: dict[str, type[Balancer]] = {
    DEFAULT_BALANCER: Adaptive,
    "round-robin": classic.RoundRobin,
    "weighted-round-robin": classic.WeightedRoundRobin,
    "least-connections": classic.LeastConnections,
    "weighted-least-connections": classic.WeightedLeastConnections,
    "least-response-time": classic.LeastResponseTime,
}


def check_balancer(name: str, whole_blocks: bool) -> None:
    if name not in BALANCERS:
        raise InvalidInput(f"Unknown balancer {name!r}. Choose from {', '.join(BALANCERS)}.", "UNKNOWN_BALANCER")
    if whole_blocks and name == DEFAULT_BALANCER:
        raise InvalidInput(
            "The adaptive balancer works on tiles. For whole blocks, choose another, such as round-robin.",
            "INVALID_OPTIONS",
        )
