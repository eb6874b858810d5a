ALTER TABLE messages ADD COLUMN parked_elsewhere INTEGER NOT NULL DEFAULT 0;
UPDATE messages SET parked_elsewhere = 1 WHERE state IN ('queued', 'held', 'offered') AND reason = 'the receiver is parked';

ALTER TABLE messages ADD COLUMN asks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN urgent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN outcome TEXT;
ALTER TABLE messages ADD COLUMN joins TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN stalled TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN offer_urgent INTEGER;
ALTER TABLE messages ADD COLUMN offer_lead TEXT;

-- Version 1 did not note why a turn ended. A mailbox or the person may still reply.
UPDATE messages SET outcome = CASE
    WHEN state = 'answered' THEN 'answered'
    WHEN state IN ('failed', 'expired', 'cancelled') THEN 'undelivered'
    WHEN state = 'delivered' AND turn != 'running' AND recipient_kind IN ('session', 'subagent') THEN 'unknown'
END WHERE purpose = 'request';

CREATE INDEX messages_pending ON messages (sender, seq) WHERE outcome IS NULL AND (purpose = 'request' OR asks);
CREATE INDEX messages_urgent ON messages (queue, seq) WHERE urgent AND state = 'queued';

-- Set while it is parked because its process went on with another conversation.
ALTER TABLE names ADD COLUMN cleared INTEGER NOT NULL DEFAULT 0;

-- Conversations whose last turn from xmsg ended at a usage or rate limit.
CREATE TABLE limits (
    conversation TEXT PRIMARY KEY,
    since REAL NOT NULL,
    until REAL NOT NULL,
    failures INTEGER NOT NULL,
    reason TEXT NOT NULL
) WITHOUT ROWID;

-- For an IN of three or more, SQLite builds a temporary table on every write.
DROP INDEX messages_open;
CREATE INDEX messages_open ON messages (queue, seq) WHERE (state IN ('queued', 'held') OR state = 'offered');
