-- hash = sha256(previous hash || body), starting from 32 zero bytes.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL,
    hash BLOB NOT NULL
);

CREATE TABLE policies (digest TEXT PRIMARY KEY, text TEXT NOT NULL);

CREATE TABLE handles (
    handle TEXT PRIMARY KEY,
    execution TEXT NOT NULL,
    kind TEXT NOT NULL,
    history TEXT NOT NULL,
    details TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    expired INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX handles_by_execution ON handles (execution);
CREATE INDEX live_handles ON handles (created_ms) WHERE NOT expired;

-- NULL is no limit. It starts as 30 days and 10 GiB.
CREATE TABLE retention (age_seconds INTEGER, bytes_per_label INTEGER, applied_ms INTEGER NOT NULL);
INSERT INTO retention VALUES (30 * 86400, 10 << 30, unixepoch() * 1000);

-- id = sha256(source), in hex.
CREATE TABLE patterns (id TEXT PRIMARY KEY, source TEXT NOT NULL, history TEXT NOT NULL);

CREATE TABLE proofs (name TEXT PRIMARY KEY, proof TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE conversations (id TEXT PRIMARY KEY, label TEXT NOT NULL);

CREATE TABLE budgets (
    conversation TEXT NOT NULL,
    rule TEXT NOT NULL,
    spent REAL NOT NULL,
    PRIMARY KEY (conversation, rule)
);

-- Calls that a conversation has had refused or withheld, by a digest of the request.
CREATE TABLE setbacks (digest BLOB PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;

-- Other processes follow labels and pins by serial, and start over when the epoch changes.
CREATE TABLE label_clock (epoch INTEGER NOT NULL, serial INTEGER NOT NULL);
INSERT INTO label_clock VALUES (1, 0);

CREATE TABLE labels (
    path BLOB PRIMARY KEY,
    mark TEXT NOT NULL,
    is_tombstone INTEGER NOT NULL,
    serial INTEGER NOT NULL
);
CREATE INDEX labels_by_serial ON labels (serial);

-- The labels as they were before the latest landing. A null mark means that there was none.
CREATE TABLE label_undo (
    path BLOB PRIMARY KEY,
    landing TEXT NOT NULL,
    mark TEXT,
    is_tombstone INTEGER
) WITHOUT ROWID;

CREATE TABLE pins (
    inode INTEGER NOT NULL,
    device INTEGER NOT NULL,
    born INTEGER NOT NULL,
    by_own_name INTEGER NOT NULL,
    mark TEXT NOT NULL,
    path BLOB NOT NULL,
    serial INTEGER NOT NULL
);
CREATE INDEX pins_by_inode ON pins (inode);
CREATE INDEX pins_by_serial ON pins (serial);
