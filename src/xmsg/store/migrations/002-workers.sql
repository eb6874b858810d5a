-- The name that `xmsg name` gave a conversation.
ALTER TABLE names ADD COLUMN alias TEXT COLLATE NOCASE;
CREATE UNIQUE INDEX names_alias ON names (alias) WHERE alias IS NOT NULL;

ALTER TABLE starts ADD COLUMN starter TEXT NOT NULL DEFAULT 'user';
ALTER TABLE starts ADD COLUMN handle TEXT NOT NULL DEFAULT '{}';
ALTER TABLE starts ADD COLUMN closed INTEGER NOT NULL DEFAULT 0;

-- The agents that are stopped at a chain's limit, and the passes that the person has added. Both end with the epoch.
CREATE TABLE refusals (
    chain TEXT NOT NULL REFERENCES chains ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (chain, epoch, address)
) WITHOUT ROWID;

CREATE TABLE allowances (
    chain TEXT NOT NULL REFERENCES chains ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    passes INTEGER NOT NULL,
    PRIMARY KEY (chain, epoch)
) WITHOUT ROWID;
