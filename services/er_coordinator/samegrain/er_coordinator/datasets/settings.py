from pydantic import BaseModel, Field, SecretStr


class DatasetSettings(BaseModel, defer_build=True):
    database: SecretStr | None = Field(
        None, description="postgresql:// URL for datasets. Without etcd, the default is SQLite in the home."
    )
    max_open_datasets: int = Field(16, ge=1, description="datasets held in memory; the least recently used is let go")
    keep_history_days: float = Field(90, ge=0, description="how long replaced values are kept, for a rollback")
    max_dump_mb: int = Field(4096, ge=1, description="the size of a dump that can be restored")
