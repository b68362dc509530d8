"""Stored conversations. A run holds a lease on its conversation, and only the holder can write."""

import asyncio
import secrets
import time
from dataclasses import dataclass

import msgspec

from toolfleet_agent.conversation import Conversation, State
from toolfleet_agent.database import Database, Sql
from toolfleet_agent.messages import Message, to_json
from toolfleet_runtime.asgi import HttpError

LEASE = 10  # seconds for which a dead pod keeps others waiting
UPKEEP = 2
_POLL = 0.05
_ANSWER_LIFETIME = 86_400


@dataclass(frozen=True, slots=True)
class Lease:
    key: str
    holder: str


class Memory:
    def __init__(self, database: Database, agent: str, retention: float) -> None:
        self.database, self.retention = database, retention
        self._agent = agent
        self._leases: set[Lease] = set()

    def _key(self, owner: str, name: str) -> str:
        """Agents can share a database, and callers can choose the same id."""
        return f"{self._agent}/{owner}/{name}"

    def lease(self, owner: str, conversation_id: str) -> Lease:
        return Lease(self._key(owner, conversation_id), secrets.token_hex(12))

    async def acquire(self, lease: Lease, patience: float) -> None:
        """Waits for any other run on the conversation. Call `release` afterwards, whatever happens."""

        def take(sql: Sql) -> bool:
            now = time.time()
            self._expire(sql, "key = ?", lease.key)
            return bool(
                sql(
                    """INSERT INTO toolfleet_conversations AS c (key, agent, state, used, holder, held_until)
                    VALUES (?, ?, '{}', ?, ?, ?) ON CONFLICT (key)
                    DO UPDATE SET used = excluded.used, holder = excluded.holder, held_until = excluded.held_until
                    WHERE c.held_until < ?""",
                    *(lease.key, self._agent, now, lease.holder, now + LEASE, now),
                ).rowcount
            )

        self._leases.add(lease)
        started = time.monotonic()
        while not await self.database.transact(take):
            waited = time.monotonic() - started
            if waited > patience:
                raise HttpError(409, "Another run is using this conversation; try again when it has ended.")
            await asyncio.sleep(min(_POLL + waited / 10, 1))

    async def release(self, lease: Lease) -> None:
        def drop(sql: Sql) -> None:
            mine = "WHERE key = ? AND holder = ?"
            sql(f"DELETE FROM toolfleet_conversations {mine} AND state = '{{}}'", lease.key, lease.holder)
            sql(f"UPDATE toolfleet_conversations SET holder = '', held_until = 0 {mine}", lease.key, lease.holder)

        self._leases.discard(lease)
        await self.database.transact(drop)

    async def load(self, owner: str, conversation_id: str, newest: int | None = None) -> Conversation:
        """Empty if there is none. With `newest`, only so many characters of old turns are read."""
        key = self._key(owner, conversation_id)

        def read(sql: Sql) -> Conversation:
            alive = "key = ? AND used > ?"
            row = sql(f"SELECT state FROM toolfleet_conversations WHERE {alive}", key, self._oldest()).fetchone()
            if row is None:
                return Conversation(conversation_id)
            state = msgspec.json.decode(row[0], type=State)
            start = max(min(state.size - newest, state.turn), 0) if newest else 0
            rows = sql(
                "SELECT body FROM toolfleet_messages WHERE conversation = ? AND start >= ? ORDER BY start", key, start
            )
            history = [msgspec.json.decode(body, type=Message) for (body,) in rows.fetchall()]
            first = next((index for index, message in enumerate(history) if message.role == "user"), 0) if start else 0
            return Conversation(conversation_id, state, history[first:], partial=start > 0)

        return await self.database.transact(read)

    async def save(self, lease: Lease, conversation: Conversation) -> None:
        state, rows = conversation.state, []
        for message in conversation.unsaved:
            rows.append((state.size, body := to_json(message)))
            state.turn = state.size if message.role == "user" else state.turn
            state.size += len(body)
        conversation.unsaved = []
        encoded = to_json(state)

        def write(sql: Sql) -> bool:
            update = "UPDATE toolfleet_conversations SET state = ?, used = ? WHERE key = ? AND holder = ?"
            held = sql(update, encoded, time.time(), lease.key, lease.holder).rowcount
            for row in rows if held else ():
                sql("INSERT INTO toolfleet_messages (conversation, start, body) VALUES (?, ?, ?)", lease.key, *row)
            return bool(held)

        if not await self.database.transact(write):
            raise HttpError(409, "The conversation was deleted, or taken over by another run, while this one ran.")

    async def delete(self, owner: str, conversation_id: str) -> bool:
        delete, key = "DELETE FROM toolfleet_conversations WHERE key = ?", self._key(owner, conversation_id)
        return bool(await self.database.transact(lambda sql: sql(delete, key).rowcount))

    async def ask(self, owner: str, question: str) -> None:
        """Makes room for an answer, which may arrive at another replica."""
        insert = "INSERT INTO toolfleet_answers (key, asked) VALUES (?, ?)"
        await self.database.transact(lambda sql: sql(insert, self._key(owner, question), time.time()).rowcount)

    async def answer(self, owner: str, question: str, approved: bool) -> None:
        update = "UPDATE toolfleet_answers SET approved = ? WHERE key = ? AND approved IS NULL"
        await self.database.transact(lambda sql: sql(update, int(approved), self._key(owner, question)).rowcount)

    async def answered(self, owner: str, question: str) -> bool:
        """Waits for the answer."""
        select = "SELECT approved FROM toolfleet_answers WHERE key = ? AND approved IS NOT NULL"
        key = self._key(owner, question)
        while not (row := await self.database.transact(lambda sql: sql(select, key).fetchone())):
            await asyncio.sleep(4 * _POLL)
        return bool(row[0])

    async def upkeep(self) -> None:
        """Renews leases and deletes what has expired. It also shows whether the database works."""
        leases = list(self._leases)

        def renew(sql: Sql) -> None:
            update = "UPDATE toolfleet_conversations SET held_until = ? WHERE key = ? AND holder = ?"
            for lease in leases:
                sql(update, time.time() + LEASE, lease.key, lease.holder)

        def expire(sql: Sql) -> None:
            self._expire(sql, "agent = ?", self._agent)
            sql("DELETE FROM toolfleet_answers WHERE asked < ?", time.time() - _ANSWER_LIFETIME)

        await self.database.transact(renew)
        await self.database.transact(expire)

    def _oldest(self) -> float:
        return time.time() - self.retention

    def _expire(self, sql: Sql, which: str, value: str) -> None:
        delete = f"DELETE FROM toolfleet_conversations WHERE {which} AND used < ? AND held_until < ?"
        sql(delete, value, self._oldest(), time.time())
