"""The durable record of every hunt, resource, attempt and action, in SQLite.

The modules here hold plain functions of a transaction, so that callers can make one transaction out of
several: `await journal.write(resources.give_up, resource.id)`.
"""

from hunter.journal.database import Journal, Tx, open_journal
from hunter.journal.locks import FileLocks, Locks
