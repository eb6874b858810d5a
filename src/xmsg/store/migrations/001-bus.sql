-- Addresses are stored without this node's name. Times are Unix seconds.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    queue TEXT NOT NULL,
    purpose TEXT NOT NULL,
    sender TEXT NOT NULL,
    sender_kind TEXT NOT NULL,
    sender_harness TEXT NOT NULL,
    sender_title TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    sent_at REAL NOT NULL,
    about TEXT,
    audience TEXT NOT NULL,
    chain TEXT,
    epoch INTEGER,
    pass INTEGER,
    idempotency_key TEXT,
    recipient TEXT NOT NULL,
    recipient_kind TEXT NOT NULL,
    recipient_harness TEXT NOT NULL,
    recipient_title TEXT NOT NULL,
    as_user INTEGER NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    confirmed INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    turn TEXT NOT NULL,
    updated_at REAL NOT NULL,
    expires_at REAL NOT NULL,
    offer_via TEXT,
    offer_holder TEXT,
    offer_adapter TEXT,
    offer_pid INTEGER,
    offer_start TEXT,
    offer_mark TEXT,
    offer_call TEXT
);
-- The first two hold only work in progress, so the cost of a send does not grow with history.
CREATE INDEX messages_open ON messages (queue, seq) WHERE state IN ('queued', 'held', 'offered');
CREATE INDEX messages_followed ON messages (queue, seq)
    WHERE turn = 'running' OR (offer_via IS NOT NULL AND state IN ('held', 'offered'));
CREATE INDEX messages_about ON messages (about) WHERE about IS NOT NULL;
CREATE INDEX messages_key ON messages (sender, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX messages_expiry ON messages (expires_at);

CREATE TABLE texts (seq INTEGER PRIMARY KEY, padding BLOB NOT NULL, text TEXT NOT NULL);

-- Every conversation and mailbox that can be written to, live or not.
CREATE TABLE names (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    kind TEXT NOT NULL,
    harness TEXT NOT NULL,
    title TEXT NOT NULL,
    cwd TEXT NOT NULL,
    seen_at REAL NOT NULL,
    highest_fork INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX names_kind ON names (kind, seen_at);

CREATE TABLE instance_claims (
    conversation TEXT NOT NULL,
    fork INTEGER NOT NULL,
    adapter TEXT NOT NULL,
    pid INTEGER NOT NULL,
    start TEXT NOT NULL,
    PRIMARY KEY (conversation, fork)
) WITHOUT ROWID;

CREATE TABLE subagents (
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    fork INTEGER NOT NULL,
    name TEXT NOT NULL,
    agent_type TEXT NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (conversation, id)
) WITHOUT ROWID;

-- The sessions that `start` opened.
CREATE TABLE starts (conversation TEXT PRIMARY KEY, attach TEXT NOT NULL, pid INTEGER, start TEXT) WITHOUT ROWID;

-- What began each agent's present turn.
CREATE TABLE turns (
    address TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    prompted TEXT NOT NULL,
    message_id TEXT NOT NULL,
    chain TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    pass INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE chains (
    id TEXT PRIMARY KEY,
    epoch INTEGER NOT NULL,
    passes INTEGER NOT NULL,
    used_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX chains_use ON chains (used_at);

-- The last pass between two parties, `one` <= `other`.
CREATE TABLE chain_pairs (
    chain TEXT NOT NULL REFERENCES chains ON DELETE CASCADE,
    one TEXT NOT NULL,
    other TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    pass INTEGER NOT NULL,
    PRIMARY KEY (chain, one, other)
) WITHOUT ROWID;

CREATE TABLE chain_members (
    chain TEXT NOT NULL REFERENCES chains ON DELETE CASCADE,
    name TEXT NOT NULL,
    PRIMARY KEY (chain, name)
) WITHOUT ROWID;
CREATE INDEX chain_members_name ON chain_members (name);
