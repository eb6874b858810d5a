ALTER TABLE messages ADD COLUMN parked_elsewhere INTEGER NOT NULL DEFAULT 0;
UPDATE messages SET parked_elsewhere = 1 WHERE state IN ('queued', 'held', 'offered') AND reason = 'the receiver is parked';
