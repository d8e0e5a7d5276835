-- The `per` values that have been reset. Each is counted under a key that has `salt` mixed in.
-- No reference to `rules`: a deleted rule can be brought back, and a store still has its counts.
CREATE TABLE resets (
    app TEXT NOT NULL REFERENCES apps (name) ON DELETE CASCADE,
    rule_id TEXT NOT NULL,
    digest BIGINT NOT NULL,
    salt BIGINT NOT NULL,
    made_at BIGINT NOT NULL,
    needed_until BIGINT NOT NULL,
    PRIMARY KEY (app, rule_id, digest)
);
