from pydantic import BaseModel, Field


class Settings(BaseModel, defer_build=True):
    join: list[str] = Field([], description="HOST:PORTs of coordinators, or of any endpoints, to find the leader by")
    cores: int | None = Field(None, ge=1, le=256, description="tasks to run at once (default: every core)")
    weight: int | None = Field(
        None, ge=1, le=10_000, description="capacity in proportion to other workers (default: its cores)"
    )
    cache_mb: int = Field(1024, ge=1, description="rows kept between tasks, unless one task needs more")
    lease_ttl_s: int = Field(5, ge=2, description="how long after it freezes its tasks go to other workers")
    warm_up: bool = Field(True, description="load the compiled kernels before taking work")
