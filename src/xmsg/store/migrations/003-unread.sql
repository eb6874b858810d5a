-- One outcome can be unread for two: the script that asked, and the person, whom a task that was cut off needs.
CREATE TABLE unread (
    id TEXT NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
    reader TEXT NOT NULL,
    PRIMARY KEY (id, reader)
) WITHOUT ROWID;
INSERT INTO unread SELECT id, reader FROM unread_outcomes;
DROP TABLE unread_outcomes;
ALTER TABLE unread RENAME TO unread_outcomes;
CREATE INDEX unread_outcomes_reader ON unread_outcomes (reader);
