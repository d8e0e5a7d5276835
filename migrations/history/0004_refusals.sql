-- Times are milliseconds since 1970. `app` is a hash of an app's name and id.

-- One rule's records of one hour. When the file is full, the largest group gives way.
CREATE TABLE refusal_groups (
    id            BIGINT PRIMARY KEY,
    app           BIGINT NOT NULL,
    rule_id       TEXT   NOT NULL, -- empty for rules that the console did not have
    hour          BIGINT NOT NULL, -- its start, or 0 once its app has been removed
    key_check     BIGINT NOT NULL, -- tells which of the app's keys made its digests
    bytes         BIGINT NOT NULL, -- an estimate of what its records take
    last_at       BIGINT NOT NULL,
    dropped       BIGINT NOT NULL, -- records that the console had no room for
    merged        BIGINT NOT NULL, -- refusals that agents had no room to tell apart
    lacking_from  BIGINT NOT NULL, -- these two span both
    lacking_until BIGINT NOT NULL
);

CREATE INDEX refusal_groups_of_app ON refusal_groups (app, hour);
CREATE INDEX refusal_groups_in_time ON refusal_groups (hour);

-- Never a client's value or address, nor a canary's content.
CREATE TABLE refusals (
    number        INTEGER PRIMARY KEY, -- the record's id, and then a hash of its app and machine
    app           BIGINT  NOT NULL,
    machine       TEXT    NOT NULL,
    rule_id       TEXT    NOT NULL,
    group_id      BIGINT  NOT NULL,
    weight        BIGINT  NOT NULL, -- within a group, the highest is evicted first
    bytes         BIGINT  NOT NULL,
    first_at      BIGINT  NOT NULL,
    last_at       BIGINT  NOT NULL,
    count         BIGINT  NOT NULL,
    earlier_count BIGINT  NOT NULL, -- these two are as before the last write
    earlier_bytes BIGINT  NOT NULL,
    ignores_case  BOOLEAN NOT NULL,
    grounds       TEXT    NOT NULL  -- JSON
);

CREATE INDEX refusals_of_app ON refusals (app, first_at);
CREATE INDEX refusals_of_rule ON refusals (app, rule_id, first_at);
CREATE INDEX refusals_by_weight ON refusals (group_id, weight);

-- Keyed digests of each record's values and addresses.
CREATE TABLE refusal_digests (
    number     BIGINT  NOT NULL REFERENCES refusals (number) ON DELETE CASCADE,
    digest     BIGINT  NOT NULL,
    is_address BOOLEAN NOT NULL,
    first_at   BIGINT  NOT NULL,
    PRIMARY KEY (number, digest, is_address)
) WITHOUT ROWID;

CREATE INDEX refusals_by_digest ON refusal_digests (digest, first_at, number);
