-- JSON: where the rule is enabled or disabled by label, oldest first.
ALTER TABLE rules ADD COLUMN label_settings TEXT NOT NULL DEFAULT '[]';

-- JSON: when the rule was last switched off for which machines.
ALTER TABLE rules ADD COLUMN disables TEXT NOT NULL DEFAULT '{}';

-- JSON: the labels that the machine had before, each with the time until which it had them.
ALTER TABLE machines ADD COLUMN former_labels TEXT NOT NULL DEFAULT '[]';
