-- What adaptive limits did, beside the rule's row in `steps`. Every column is a sum over machines
-- and seconds. Those with a limit in force are summed apart, so that a limit is only ever compared
-- with the calls that it held.
CREATE TABLE adaptation (
    seconds           INTEGER NOT NULL, -- the length of the step
    at                INTEGER NOT NULL,
    app               TEXT    NOT NULL,
    rule_id           TEXT    NOT NULL,
    limit_sum         INTEGER NOT NULL,
    limited_seconds   INTEGER NOT NULL,
    limited_call_ms   INTEGER NOT NULL, -- the time that calls spent in flight in those seconds
    unlimited_seconds INTEGER NOT NULL,
    unlimited_call_ms INTEGER NOT NULL,
    admitted_critical INTEGER NOT NULL,
    admitted_high     INTEGER NOT NULL,
    admitted_normal   INTEGER NOT NULL,
    admitted_low      INTEGER NOT NULL,
    lost_critical     INTEGER NOT NULL,
    lost_high         INTEGER NOT NULL,
    lost_normal       INTEGER NOT NULL,
    lost_low          INTEGER NOT NULL,
    PRIMARY KEY (seconds, at, app, rule_id)
) STRICT, WITHOUT ROWID;
