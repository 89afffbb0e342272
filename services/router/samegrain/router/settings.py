from pydantic import BaseModel, Field, SecretStr


class Settings(BaseModel):
    database: SecretStr | None = Field(
        None, description="postgresql:// URL for directory maps. Without etcd, the default is SQLite in the home."
    )
