-- The agent token that the machine last connected with. Empty until it next connects.
ALTER TABLE machines ADD COLUMN token_id TEXT NOT NULL DEFAULT '';

-- Deleted agent tokens. Once their app is removed too, `app` is null, and an agent that still
-- connects to `app_name` with one is told to drop its rules.
CREATE TABLE former_agent_tokens (
    digest TEXT PRIMARY KEY,
    app TEXT REFERENCES apps (name) ON DELETE SET NULL,
    app_name TEXT NOT NULL
);

CREATE TRIGGER agent_token_deleted AFTER DELETE ON agent_tokens BEGIN
    INSERT OR REPLACE INTO former_agent_tokens (digest, app, app_name)
        VALUES (old.digest, (SELECT name FROM apps WHERE name = old.app), old.app);
END;
