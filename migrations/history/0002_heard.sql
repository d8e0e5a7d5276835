-- How many seconds of each step agents have reported. A step without a row is unknown.
CREATE TABLE heard (
    seconds INTEGER NOT NULL, -- the length of the step
    at      INTEGER NOT NULL,
    app     TEXT    NOT NULL,
    heard   INTEGER NOT NULL,
    PRIMARY KEY (seconds, at, app)
) STRICT, WITHOUT ROWID;

INSERT INTO heard
SELECT seconds, at, app, max(1, min(seconds, unixepoch() - at)) FROM steps WHERE rule_id = '';

-- How far each of an app's agents had come when its steps were last added to, as JSON. After a
-- restart they send the rest.
CREATE TABLE progress (
    app  TEXT NOT NULL PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;
