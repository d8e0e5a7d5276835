//! Storing the difference between two states of an app, in one transaction.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use sqlx::{Connection, Executor, Result, query};

use super::batch::Batch;
use super::{Database, WriteLock, audit, resets};
use crate::model::{App, Change, Event, MachineRecord, StoredRule, differences};

impl Database {
    /// Returns the app's new version. It stores nothing if the stored one is not that of `before`.
    /// All rows are encoded first, so that other writers wait only for SQLite.
    pub async fn save(
        &self,
        change: &Change<'_>,
        machines: &[MachineRecord],
    ) -> Result<Option<i64>> {
        let Change { before, after, .. } = change;
        let mut batch = Batch::default();
        let events = audit::add(&mut batch, change.events());
        let batch = change.add_rows(batch, machines);
        let applied = (before.applied != after.applied).then(|| json!(after.applied).to_string());
        let sql = "UPDATE apps SET switch = $1, applied = COALESCE($2, applied) WHERE name = $3";
        let update = query(sql).bind(json!(after.switch).as_str()).bind(applied).bind(&after.name);

        let is_large = batch.is_large();
        let (mut own, mut shared);
        let (mut statements, writer, db) = if is_large {
            // Its checkpoint comes after its lock. That setting and its tables go with the connection.
            own = self.connect_to_write().await?;
            own.execute("PRAGMA wal_autocheckpoint = 0").await?;
            let (statements, writer) = (batch.stage(&mut own).await?, self.write_lock().await);
            writer.check_file()?;
            (statements, writer, &mut own)
        } else {
            let (statements, writer) = (batch.prepare(), self.write_lock().await);
            shared = writer.connection().await?;
            (statements, writer, &mut *shared)
        };
        let mut tx = db.begin_with("BEGIN IMMEDIATE").await?;
        if audit::version(&mut tx, &before.name).await? != before.version {
            return tx.rollback().await.map(|()| None);
        }
        update.execute(&mut *tx).await?;
        statements.run(&mut tx).await?;
        audit::trim(&mut tx, &after.name, self.keep_events, events).await?;
        let version = audit::version(&mut tx, &after.name).await?;
        tx.commit().await?;
        drop(writer);
        if is_large {
            let _left_to_the_next_write = db.execute("PRAGMA wal_checkpoint(PASSIVE)").await;
        }
        Ok(Some(version))
    }
}

impl WriteLock {
    /// Returns its first version.
    pub async fn add_app(&self, app: &App, event: Event) -> Result<i64> {
        let mut tx = self.begin().await?;
        let insert = query("INSERT INTO apps (name, id) VALUES ($1, $2)");
        insert.bind(&app.name).bind(&app.id).execute(&mut *tx).await?;
        let mut batch = Batch::default();
        audit::add(&mut batch, [event]);
        add_tokens(&mut batch, &App::default(), app);
        batch.prepare().run(&mut tx).await?;
        let version = audit::version(&mut tx, &app.name).await?;
        tx.commit().await.map(|()| version)
    }

    /// Removes nothing, and says so, if the stored version is another.
    pub async fn remove_app(&self, app: &App, event: &Event) -> Result<bool> {
        let mut tx = self.begin().await?;
        if audit::version(&mut tx, &app.name).await? != app.version {
            return tx.rollback().await.map(|()| false);
        }
        audit::record(&mut tx, event).await?;
        query("DELETE FROM apps WHERE name = $1").bind(&app.name).execute(&mut *tx).await?;
        tx.commit().await.map(|()| true)
    }
}

impl Change<'_> {
    /// `machines` are those to add or update.
    fn add_rows(&self, mut batch: Batch, machines: &[MachineRecord]) -> Batch {
        let Self { before, after, .. } = self;
        let app = &after.name;
        let rules = differences(&before.rules, &after.rules, Arc::ptr_eq);
        for (id, _, stored) in rules.iter().copied() {
            let delete = "DELETE FROM rules WHERE id IN (SELECT * FROM ROWS)";
            match stored {
                Some(stored) => self.add_rule(&mut batch, stored),
                None => batch.add(delete, json!([id])),
            }
        }
        // After every rule's own row, since a batch's statements run in the order of first use.
        let blank = StoredRule::default();
        for (_, old, new) in rules {
            let (old, Some(new)) = (old.map_or(&blank, |old| old), new) else { continue };
            add_settings(&mut batch, old, new);
            add_canaries(&mut batch, old, new);
        }
        for (name, _, action) in differences(&before.behaviors, &after.behaviors, PartialEq::eq) {
            let delete = "DELETE FROM behaviors WHERE (app, name) IN (SELECT * FROM ROWS)";
            batch.add(delete, json!([app, name]));
            let Some(action) = action else { continue };
            let insert = "INSERT INTO behaviors (app, name, action) SELECT * FROM ROWS";
            batch.add(insert, json!([app, name, json!(**action).to_string()]));
        }
        add_tokens(&mut batch, before, after);
        resets::add(&mut batch, before, after);
        for MachineRecord { name, labels, former_labels, version, token_id, last_seen } in machines
        {
            let upsert = "INSERT INTO machines \
                          (app, name, labels, former_labels, version, token_id, last_seen) \
                          SELECT * FROM ROWS WHERE true ON CONFLICT (app, name) DO UPDATE SET \
                          labels = excluded.labels, former_labels = excluded.former_labels, \
                          version = excluded.version, token_id = excluded.token_id, \
                          last_seen = excluded.last_seen";
            let [labels, former] = [json!(labels), json!(former_labels)].map(|it| it.to_string());
            let last_seen = last_seen.as_microsecond();
            batch.add(upsert, json!([app, name, labels, former, version, token_id, last_seen]));
        }
        for name in self.forget {
            let delete = "DELETE FROM machines WHERE (app, name) IN (SELECT * FROM ROWS)";
            batch.add(delete, json!([app, name]));
        }
        batch
    }

    fn add_rule(&self, batch: &mut Batch, new: &StoredRule) {
        let (app, id, blank) = (&self.after.name, &new.id, StoredRule::default());
        let old = self.before.rules.get(id).map_or(&blank, |old| old);
        let upsert = "INSERT INTO rules (id, app, name, revision, enabled, base) \
                      SELECT * FROM ROWS WHERE true ON CONFLICT (id) DO UPDATE SET \
                      name = excluded.name, revision = excluded.revision, \
                      enabled = excluded.enabled, base = excluded.base";
        // Setting a name, even to itself, rewrites the index of names.
        let update = "UPDATE rules SET revision = column4, enabled = column5, base = column6 \
                      FROM ROWS WHERE id = column1";
        let sql = if old.name == new.name { update } else { upsert };
        batch.add(sql, json!([id, app, new.name, new.revision, new.settings.enabled, new.base]));
        if let Some(rule) = new.rule.as_ref().filter(|_| new.revision != old.revision) {
            let insert = "INSERT INTO revisions \
                          (rule_id, app, revision, content, author, created_at, position) \
                          SELECT *, (SELECT COALESCE(MAX(position), 0) + 1 FROM revisions \
                          WHERE rule_id = column1) FROM ROWS";
            let (content, now) = (rule.to_json().to_string(), self.now.as_microsecond());
            batch.add(insert, json!([id, app, new.revision, content, self.actor, now]));
        }
    }
}

fn add_tokens(batch: &mut Batch, old: &App, new: &App) {
    for (id, _, token) in differences(&old.tokens, &new.tokens, PartialEq::eq) {
        batch.add("DELETE FROM agent_tokens WHERE id IN (SELECT * FROM ROWS)", json!([id]));
        let Some(token) = token else { continue };
        let insert = "INSERT INTO agent_tokens (id, app, digest, author, created_at) \
                      SELECT * FROM ROWS";
        let created_at = token.created_at.as_microsecond();
        batch.add(insert, json!([id, new.name, token.digest, token.author, created_at]));
    }
}

fn add_settings(batch: &mut Batch, old: &StoredRule, new: &StoredRule) {
    if (&old.settings.by_label, &old.disables) != (&new.settings.by_label, &new.disables) {
        let update = "UPDATE rules SET label_settings = column2, disables = column3 \
                      FROM ROWS WHERE id = column1";
        let (by_label, disables) = (json!(new.settings.by_label), json!(new.disables));
        batch.add(update, json!([new.id, by_label.to_string(), disables.to_string()]));
    }
    let (before, after) = (&old.settings.machines, &new.settings.machines);
    for (machine, _, enabled) in differences(before, after, PartialEq::eq) {
        let delete =
            "DELETE FROM machine_switches WHERE (rule_id, machine) IN (SELECT * FROM ROWS)";
        batch.add(delete, json!([new.id, machine]));
        let Some(enabled) = enabled else { continue };
        let insert = "INSERT INTO machine_switches (rule_id, machine, enabled) SELECT * FROM ROWS";
        batch.add(insert, json!([new.id, machine, enabled]));
    }
    for (machine, _, base) in differences(&old.bases, &new.bases, PartialEq::eq) {
        let delete = "DELETE FROM machine_bases WHERE (rule_id, machine) IN (SELECT * FROM ROWS)";
        batch.add(delete, json!([new.id, machine]));
        let Some(base) = base else { continue };
        let insert = "INSERT INTO machine_bases (rule_id, machine, base) SELECT * FROM ROWS";
        batch.add(insert, json!([new.id, machine, base]));
    }
}

fn add_canaries(batch: &mut Batch, old: &StoredRule, new: &StoredRule) {
    for (key, _, record) in differences(&old.canaries, &new.canaries, PartialEq::eq) {
        let delete =
            "DELETE FROM canaries WHERE (rule_id, token, machine, process) IN (SELECT * FROM ROWS)";
        batch.add(delete, json!([new.id, key.token, key.machine, key.process]));
        let Some(record) = record else { continue };
        let insert = "INSERT INTO canaries \
                      (rule_id, token, machine, process, author, started_at, ending, ended_at, \
                      terms, judged, json_bytes, regex_bytes) SELECT * FROM ROWS";
        let (ending, ended_at) = record.ended.unzip();
        let row = json!([
            new.id,
            key.token,
            key.machine,
            key.process,
            record.author,
            record.started_at.as_microsecond(),
            ending,
            ended_at.map(Timestamp::as_microsecond),
            json!(record.limits).to_string(),
            record.judged.map(|judged| json!(judged).to_string()),
            record.weight.json,
            record.weight.regexes,
        ]);
        batch.add(insert, row);
    }
}
