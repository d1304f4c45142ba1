"""The replies that a command has paid for, so that it can resume without paying again.

They belong to a run folder or an unfinished `predict`. Nothing else sees them, since other
weights may be served under the same URL and name by then.
"""

import json
import sqlite3
import threading
from dataclasses import asdict
from pathlib import Path

from promptkit import files
from promptkit.models.reply import Reply


class ReplyStore:
    """A SQLite file, which is made when the first reply arrives. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path, self._ledger = path, files.ledger_of(path.parent)
        self.fresh: set[str] = set()
        """The keys of the replies that this command received."""
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, key: str) -> Reply | None:
        if not self.path.exists():
            return None
        rows = self._run("SELECT reply FROM replies WHERE key = ?", key)
        return Reply(**json.loads(rows[0][0])) if rows else None

    def put(self, key: str, reply: Reply) -> None:
        self._run("REPLACE INTO replies VALUES (?, ?)", key, json.dumps(asdict(reply)))
        self.fresh.add(key)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _run(self, statement: str, *values: str) -> list[tuple[str]]:
        with self._lock:
            try:
                return self._opened().execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                raise OSError(f"Cannot use {self.path}: {error}.") from error
            except sqlite3.DatabaseError:  # The file is damaged, so its replies are asked anew.
                self.close()
                self.path.unlink()
                return self._opened().execute(statement, values).fetchall()

    def _opened(self) -> sqlite3.Connection:
        if not self._database:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._ledger:
                self._ledger.claim(self.path)
            self._database = sqlite3.connect(
                self.path, isolation_level=None, check_same_thread=False
            )
            self._database.execute("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")
        return self._database
