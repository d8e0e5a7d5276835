-- Every write replaces this with a random value, provided that it still is the one that the writer
-- knows. So a console whose memory is out of date changes nothing.
ALTER TABLE apps ADD COLUMN version TEXT NOT NULL DEFAULT '';
