ALTER TABLE starts ADD COLUMN access TEXT NOT NULL DEFAULT 'default';
ALTER TABLE starts ADD COLUMN tmux_socket TEXT;
ALTER TABLE starts ADD COLUMN tmux_session TEXT;
ALTER TABLE starts ADD COLUMN blocked TEXT NOT NULL DEFAULT '';
ALTER TABLE starts ADD COLUMN taken INTEGER NOT NULL DEFAULT 0;
ALTER TABLE starts ADD COLUMN task TEXT NOT NULL DEFAULT '';
ALTER TABLE starts ADD COLUMN unfinished TEXT NOT NULL DEFAULT '';
ALTER TABLE starts ADD COLUMN helped INTEGER NOT NULL DEFAULT 0;
ALTER TABLE starts ADD COLUMN declined TEXT NOT NULL DEFAULT '';
ALTER TABLE starts ADD COLUMN path TEXT NOT NULL DEFAULT '';

-- The starts that are under way. A daemon that finds one from before it began takes it back.
CREATE TABLE launches (
    id TEXT PRIMARY KEY,
    harness TEXT NOT NULL,
    path TEXT NOT NULL,
    worktree TEXT NOT NULL,
    started TEXT NOT NULL
) WITHOUT ROWID;
DELETE FROM facts WHERE name LIKE 'launching %';

-- Whether the person's prompt, and not mail, began the agent's latest turn.
ALTER TABLE turns ADD COLUMN typed INTEGER NOT NULL DEFAULT 0;

-- Passes given in advance: to a chain, or to a conversation until its next prompt opens one.
CREATE TABLE budgets (
    owner TEXT PRIMARY KEY,
    passes INTEGER NOT NULL,
    given_at REAL NOT NULL
) WITHOUT ROWID;
