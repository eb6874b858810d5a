-- Peers that are reached by a command. For those, `card` is empty.
ALTER TABLE peers ADD COLUMN via TEXT NOT NULL DEFAULT '';

-- What such a peer's command last led to, and the variables to run it with, as JSON. Also for peers in the settings.
CREATE TABLE reached (peer TEXT PRIMARY KEY, certificate BLOB NOT NULL, variables TEXT NOT NULL) WITHOUT ROWID;
