-- Notes: mail that begins no turn.
ALTER TABLE messages ADD COLUMN is_quiet INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN offer_quiet INTEGER;
CREATE INDEX messages_quiet ON messages (queue, seq) WHERE is_quiet AND delivery = 'waiting';
