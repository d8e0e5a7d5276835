-- Random, so that a new app of an old name gets another key, and none of its refusal records.
ALTER TABLE apps ADD COLUMN id TEXT NOT NULL DEFAULT '';

-- An event that changed nothing, such as a search for one client. It is no version of its app.
ALTER TABLE audit ADD COLUMN is_read BOOLEAN NOT NULL DEFAULT FALSE;

CREATE INDEX audit_changes ON audit (present_app, is_read, id);
CREATE INDEX audit_reads ON audit (present_app, actor, id) WHERE is_read;
