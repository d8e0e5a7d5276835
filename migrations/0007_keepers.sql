-- Which keeper an app's agents last used. The other one's counts, if it has any, are out of date.
CREATE TABLE keepers (
    app TEXT PRIMARY KEY REFERENCES apps (name) ON DELETE CASCADE,
    is_store BOOLEAN NOT NULL
);
