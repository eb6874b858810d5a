-- Other nodes. `peer` is always what this node calls one.

-- Those added with `xmsg peer add`. The rest are in the settings.
CREATE TABLE peers (name TEXT PRIMARY KEY, card TEXT NOT NULL, own INTEGER NOT NULL, allow TEXT NOT NULL) WITHOUT ROWID;

-- Who was on each peer when it last said, so that mail can be addressed while it is away.
CREATE TABLE peer_recipients (
    peer TEXT NOT NULL,
    address TEXT NOT NULL,
    kind TEXT NOT NULL,
    harness TEXT NOT NULL,
    title TEXT NOT NULL,
    PRIMARY KEY (peer, address)
) WITHOUT ROWID;

-- Nodes that are no peers, but whose mail an own peer handed over. Replies go back through that peer.
CREATE TABLE strangers (name TEXT PRIMARY KEY, key TEXT NOT NULL UNIQUE, peer TEXT NOT NULL) WITHOUT ROWID;

-- Conversations that were last resumed on an own peer.
CREATE TABLE moves (conversation TEXT PRIMARY KEY, peer TEXT NOT NULL) WITHOUT ROWID;

-- How far each message for another node has got.
CREATE TABLE departures (
    seq INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    peer TEXT NOT NULL,
    handed INTEGER NOT NULL,
    stage TEXT NOT NULL,
    attempts INTEGER NOT NULL
);
CREATE INDEX departures_stage ON departures (peer, stage, seq);

-- Every message that a peer has sent, taken or not. It outlives the message's record, to tell a repeat from news.
CREATE TABLE arrivals (
    id TEXT NOT NULL,
    peer TEXT NOT NULL,
    hop INTEGER NOT NULL,
    fate TEXT,
    reason TEXT NOT NULL,
    unacked INTEGER NOT NULL,
    unreported INTEGER NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (id, peer)
) WITHOUT ROWID;
CREATE INDEX arrivals_unreported ON arrivals (peer) WHERE unreported > 0;
CREATE INDEX arrivals_expiry ON arrivals (expires_at);

-- Resets of chains that a peer has yet to hear of.
CREATE TABLE resets (
    peer TEXT NOT NULL,
    chain TEXT NOT NULL REFERENCES chains ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    PRIMARY KEY (chain, peer)
) WITHOUT ROWID;
