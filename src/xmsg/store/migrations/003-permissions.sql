-- Mail that was accepted before the access rule is not held by it.
ALTER TABLE messages ADD COLUMN clearance TEXT NOT NULL DEFAULT 'exempt';
ALTER TABLE messages ADD COLUMN is_by_person INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN addressed TEXT NOT NULL DEFAULT '';

-- The conversations and mailboxes that the person has let talk. `one` sorts before `other`.
CREATE TABLE allowed_pairs (one TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (one, other)) WITHOUT ROWID;
CREATE INDEX allowed_pairs_other ON allowed_pairs (other);

-- A name that has expired may be taken by someone else.
CREATE TRIGGER forget_pairs AFTER DELETE ON names BEGIN
    DELETE FROM allowed_pairs WHERE one = old.name OR other = old.name;
END;
