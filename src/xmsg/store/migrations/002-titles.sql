-- The title as a target is compared with it. SQLite's own functions fold only ASCII, so schema.py supplies `fold`.
ALTER TABLE names ADD COLUMN folded_title TEXT NOT NULL DEFAULT '';
UPDATE names SET folded_title = fold(title);
CREATE INDEX names_title ON names (folded_title);
