-- Budgets belong to their app, and outlive their rule until they run out. So a deleted rule that is
-- brought back finds them, and deleting one does not keep other writes waiting for a million rows.
CREATE TABLE budgets_of_apps (
    app TEXT NOT NULL REFERENCES apps (name) ON DELETE CASCADE,
    rule_id TEXT NOT NULL,
    pool TEXT NOT NULL,
    digest BIGINT NOT NULL,
    spent TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- As of when `spent` is, or 0 if that is not known.
    served_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (app, rule_id, pool, digest)
);

INSERT INTO budgets_of_apps (app, rule_id, pool, digest, spent, expires_at)
SELECT app, rule_id, pool, digest, spent, expires_at FROM budgets JOIN rules ON id = rule_id;

DROP TABLE budgets;
ALTER TABLE budgets_of_apps RENAME TO budgets;
CREATE INDEX budgets_in_time ON budgets (expires_at);
