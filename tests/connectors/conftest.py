import psycopg
import pytest


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture
def postgres_url(shared_database):
    """Emptied for each test, which is far quicker than a database for each."""
    with psycopg.connect(shared_database) as connection:
        connection.execute('DROP SCHEMA IF EXISTS public, "Crm" CASCADE; CREATE SCHEMA public')
    return shared_database
