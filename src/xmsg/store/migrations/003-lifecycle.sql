-- Each fact about a message gets one place. `held` and `answered` follow from the others, and are no longer stored.
DROP INDEX messages_open;
DROP INDEX messages_followed;
DROP INDEX messages_urgent;

ALTER TABLE messages ADD COLUMN sent_in TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN topic TEXT;
ALTER TABLE messages ADD COLUMN heading TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN drops INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN declines INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN is_in_doubt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN obstacle TEXT;
ALTER TABLE messages ADD COLUMN obstacle_detail TEXT;
ALTER TABLE messages ADD COLUMN obstacle_node TEXT;
ALTER TABLE messages ADD COLUMN told TEXT;
ALTER TABLE messages ADD COLUMN has_reply INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN answer_turn_of TEXT;
ALTER TABLE messages ADD COLUMN answer_still_running TEXT;
ALTER TABLE messages ADD COLUMN answer_is_unfinished INTEGER;
ALTER TABLE messages ADD COLUMN relayed INTEGER NOT NULL DEFAULT 0;

UPDATE messages SET topic = 'need'
WHERE purpose = 'notice' AND recipient = 'user' AND (stalled != '' OR chain IS NOT NULL);

-- Version 2 kept an obstacle as a sentence. The daemon works out most of them afresh when it starts.
UPDATE messages SET told = CASE
    WHEN state = 'held' AND offer_via IS NOT NULL THEN 'approval'
    WHEN stalled LIKE 'it is not running%' THEN 'parked'
    WHEN stalled LIKE 'its window went on%' THEN 'left'
    WHEN stalled LIKE 'it waits for its person%' THEN 'dialog'
    WHEN stalled LIKE 'it cannot be reached%' THEN 'unreachable'
    WHEN stalled LIKE 'it is at a usage%' THEN 'limit'
    ELSE 'paused'
END WHERE stalled != '' AND purpose != 'notice';

UPDATE messages SET
    obstacle = CASE
        WHEN state = 'held' AND offer_via IS NOT NULL THEN 'approval'
        WHEN state = 'held' THEN 'paused'
        WHEN parked_elsewhere THEN 'parked'
        ELSE told
    END,
    obstacle_detail = iif(state = 'held', reason, stalled),
    obstacle_node = iif(queue LIKE '@%', substr(queue, 2), '')
WHERE state = 'held' OR (state = 'queued' AND parked_elsewhere) OR told IS NOT NULL;

UPDATE messages SET reason = '' WHERE state IN ('queued', 'held', 'offered');
UPDATE messages SET has_reply = 1 WHERE state = 'answered' AND turn != 'answered' AND (joins = '' OR outcome IS NOT 'answered');
UPDATE messages SET
    answer_turn_of = iif(joins = '', id, joins), answer_still_running = '', answer_is_unfinished = 0, turn = 'ended'
WHERE turn = 'answered';

UPDATE messages SET state = CASE
    WHEN state = 'offered' OR (state = 'held' AND offer_via IS NOT NULL) THEN 'offered'
    WHEN state IN ('queued', 'held') THEN 'waiting'
    WHEN state IN ('delivered', 'answered') THEN 'arrived'
    ELSE state
END;
ALTER TABLE messages RENAME COLUMN state TO delivery;
ALTER TABLE messages DROP COLUMN stalled;
ALTER TABLE messages DROP COLUMN parked_elsewhere;

-- These hold only work in progress, so the cost of a send does not grow with history. No IN has more than two values,
-- since for more SQLite builds a temporary table on every write.
CREATE INDEX messages_open ON messages (queue, seq) WHERE delivery IN ('waiting', 'offered');
CREATE INDEX messages_followed ON messages (queue, seq)
    WHERE (turn NOT IN ('none', 'ended') OR (offer_via IS NOT NULL AND delivery = 'offered'));
CREATE INDEX messages_urgent ON messages (queue, seq) WHERE urgent AND delivery = 'waiting';
CREATE INDEX messages_sent_in ON messages (sent_in) WHERE sent_in != '';

-- What the person or a script has yet to read: the outcomes of their requests, and answers that never arrived.
ALTER TABLE unread_outcomes ADD COLUMN reader TEXT NOT NULL DEFAULT 'user';
CREATE INDEX unread_outcomes_reader ON unread_outcomes (reader);
