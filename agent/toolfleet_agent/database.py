"""One connection to SQLite or PostgreSQL, on a thread of its own, and the schema's migrations."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from toolfleet_api.text import one_line
from toolfleet_runtime.audit import mask

T = TypeVar("T")
Sql = Callable[..., Any]  # a statement with `?` marks and its values, to a cursor

# Only ever append: an entry's position is its version. Each is SQL that both databases take.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE toolfleet_conversations (
            key TEXT PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL, used DOUBLE PRECISION NOT NULL,
            holder TEXT NOT NULL, held_until DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX toolfleet_conversations_by_use ON toolfleet_conversations (agent, used)",
        # `start` is the size of all earlier messages, so that the newest can be read without the rest.
        """CREATE TABLE toolfleet_messages (
            conversation TEXT NOT NULL REFERENCES toolfleet_conversations ON DELETE CASCADE,
            start BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (conversation, start))""",
        """CREATE TABLE toolfleet_answers (
            key TEXT PRIMARY KEY, approved INTEGER, asked DOUBLE PRECISION NOT NULL)""",
    ),
)
_MIGRATION_LOCK = 0x746F6F6C  # any number, the same in every replica


class DatabaseError(Exception):
    """The message holds no secret."""

    reason = "MemoryUnavailable"


class TooNew(DatabaseError):
    reason = "MemoryTooNew"


class Database:
    """Transactions run one at a time, in the order in which they were asked for."""

    def __init__(self, place: Path | str) -> None:
        """A file for SQLite, or a URL for PostgreSQL."""
        self.place = place
        self._connection: Any = None
        self._thread = ThreadPoolExecutor(1, "database")

    async def transact(self, work: Callable[[Sql], T]) -> T:
        """Once asked for, a transaction runs, even if its caller is cancelled."""
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work))

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)

    def _transact(self, work: Callable[[Sql], T]) -> T:
        try:
            try:
                self._begin()
            except Exception:  # no connection yet, or one that ended while idle; nothing has happened yet
                self._disconnect()
                self._connect()
                self._begin()
            result = work(self._sql)
            self._sql("COMMIT")
            return result
        except Exception as error:
            self._disconnect()  # which rolls back
            if isinstance(error, DatabaseError):
                raise
            raise DatabaseError(f"The conversation store cannot be used: {one_line(mask(str(error)))}") from None

    def _sql(self, statement: str, *values: object) -> Any:
        return self._connection.execute(
            statement if isinstance(self.place, Path) else statement.replace("?", "%s"), values
        )

    def _begin(self) -> None:
        self._sql("BEGIN IMMEDIATE" if isinstance(self.place, Path) else "BEGIN")

    def _connect(self) -> None:
        self._connection = _sqlite(self.place) if isinstance(self.place, Path) else _postgres(self.place)
        self._begin()
        if not isinstance(self.place, Path):
            self._sql("SELECT pg_advisory_xact_lock(?)", _MIGRATION_LOCK)  # replicas start together
        _migrate(self._sql)
        self._sql("COMMIT")

    def _disconnect(self) -> None:
        with contextlib.suppress(Exception):
            self._connection.close()
        self._connection = None


def _sqlite(file: Path) -> Any:
    import sqlite3

    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        file.touch(0o660)
    connection = sqlite3.connect(file, isolation_level=None)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
    return connection


def _postgres(url: str) -> Any:
    import psycopg.conninfo

    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        given = {}
    # libpq's messages quote what it cannot parse, and take the rest of a password with an `@` for the host.
    if not given or "@" in str(given.get("host")) or not str(given.get("port", 0)).replace(",", "").isdecimal():
        raise DatabaseError(
            "memory.postgres.urlSecretRef holds no valid postgresql:// URL; percent-encode its password."
        )
    patience = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 2}
    options: dict[str, Any] = patience | given
    return psycopg.connect(autocommit=True, prepare_threshold=None, **options)  # poolers refuse prepared statements


def _migrate(sql: Sql) -> None:
    sql("CREATE TABLE IF NOT EXISTS toolfleet_migrations (version INTEGER PRIMARY KEY)")
    (current,) = sql("SELECT COALESCE(MAX(version), 0) FROM toolfleet_migrations").fetchone()
    if current > len(MIGRATIONS):
        raise TooNew(
            f"The conversation store has schema version {current}, and this release knows {len(MIGRATIONS)}. "
            "It was left untouched; run the newer release again."
        )
    for version, statements in enumerate(MIGRATIONS[current:], current + 1):
        for statement in statements:
            sql(statement)
        sql("INSERT INTO toolfleet_migrations (version) VALUES (?)", version)
