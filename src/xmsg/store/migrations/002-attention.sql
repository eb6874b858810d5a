-- The person's requests whose plain answer, or lack of one, they have yet to read.
CREATE TABLE unread_outcomes (id TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE) WITHOUT ROWID;
