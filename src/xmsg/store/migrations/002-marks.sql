-- Every mark becomes a JSON object. Codex's was one already, Claude Code's was `offset:status_at:home`, and the others
-- were arrays.
UPDATE messages SET offer_mark = CASE
    WHEN offer_mark = '' THEN '{}'
    WHEN offer_adapter = 'claude' THEN (
        SELECT json_object(
            'offset', CAST(offer_mark AS INTEGER),
            'status_at', CAST(rest AS REAL),
            'home', substr(rest, instr(rest, ':') + 1)
        ) FROM (SELECT substr(offer_mark, instr(offer_mark, ':') + 1) AS rest)
    )
    WHEN offer_adapter = 'antigravity' THEN json_object(
        'folder', json_extract(offer_mark, '$[0]'),
        'offset', json_extract(offer_mark, '$[1]'),
        'by_hook', json_extract(offer_mark, '$[2]')
    )
    WHEN offer_adapter = 'plugin' THEN json_object(
        'harness', json_extract(offer_mark, '$[0]'),
        'subagent', json_extract(offer_mark, '$[1]'),
        'place', json_extract(offer_mark, '$[2]')
    )
    ELSE offer_mark
END WHERE offer_mark IS NOT NULL;
