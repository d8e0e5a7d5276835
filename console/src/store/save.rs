//! Storing the difference between two states of an app, in one transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use sqlx::{Result, SqliteConnection, query};

use super::{Turn, audit};
use crate::model::{App, Deed, Event, MachineRecord, StoredRule};

/// One write.
pub(crate) struct Change<'a> {
    pub before: &'a App,
    pub after: &'a App,
    pub actor: &'a str,
    pub now: Timestamp,
    /// For the audit trail.
    pub events: &'a [Event],
    /// A machine to forget.
    pub forget: Option<&'a str>,
}

impl Turn {
    pub async fn add_app(&self, app: &App, event: &Event) -> Result<()> {
        let mut tx = self.begin().await?;
        query("INSERT INTO apps (name) VALUES ($1)").bind(&app.name).execute(&mut *tx).await?;
        let (before, actor, now) = (&App::default(), &event.actor, event.at);
        let events = std::slice::from_ref(event);
        Change { before, after: app, actor, now, events, forget: None }.write(&mut tx).await?;
        tx.commit().await
    }

    pub async fn remove_app(&self, name: &str, event: &Event) -> Result<()> {
        let mut tx = self.begin_recording(event).await?;
        query("DELETE FROM apps WHERE name = $1").bind(name).execute(&mut *tx).await?;
        tx.commit().await
    }

    pub async fn save(&self, change: &Change<'_>) -> Result<()> {
        let mut tx = self.begin().await?;
        change.write(&mut tx).await?;
        audit::trim(&mut tx, &change.after.name, self.keep_events, change.events.len()).await?;
        tx.commit().await
    }

    pub async fn forget_machines(&self, app: &str, names: &BTreeSet<String>) -> Result<()> {
        let mut tx = self.begin().await?;
        for name in names {
            let event = Event::new("console", Deed::MachineForget, name);
            audit::record(&mut tx, &Event { app: Some(app.to_owned()), ..event }).await?;
            let delete = query("DELETE FROM machines WHERE app = $1 AND name = $2");
            delete.bind(app).bind(name).execute(&mut *tx).await?;
        }
        audit::trim(&mut tx, app, self.keep_events, names.len()).await?;
        tx.commit().await
    }

    pub async fn save_machines(&self, app: &str, machines: &[MachineRecord]) -> Result<()> {
        let sql = "INSERT INTO machines (app, name, labels, version, last_seen) \
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT (app, name) \
                   DO UPDATE SET labels = $3, version = $4, last_seen = $5";
        let mut tx = self.begin().await?;
        for machine in machines {
            (query(sql).bind(app).bind(&machine.name))
                .bind(json!(machine.labels).to_string())
                .bind(&machine.version)
                .bind(machine.last_seen.as_microsecond())
                .execute(&mut *tx)
                .await?;
        }
        tx.commit().await
    }
}

impl Change<'_> {
    async fn write(&self, db: &mut SqliteConnection) -> Result<()> {
        let Self { before, after, .. } = self;
        for event in self.events {
            audit::record(db, event).await?;
        }
        if before.switch != after.switch {
            let update = query("UPDATE apps SET switch = $1 WHERE name = $2");
            update.bind(json!(after.switch).as_str()).bind(&after.name).execute(&mut *db).await?;
        }
        if before.applied != after.applied {
            let update = query("UPDATE apps SET applied = $1 WHERE name = $2");
            update
                .bind(json!(after.applied).to_string())
                .bind(&after.name)
                .execute(&mut *db)
                .await?;
        }
        for (id, stored) in differences_by(&before.rules, &after.rules, Arc::ptr_eq) {
            match stored {
                Some(stored) => self.write_rule(db, stored).await?,
                None => {
                    query("DELETE FROM rules WHERE id = $1").bind(id).execute(&mut *db).await?;
                }
            }
        }
        for (name, action) in differences(&before.behaviors, &after.behaviors) {
            let delete = query("DELETE FROM behaviors WHERE app = $1 AND name = $2");
            delete.bind(&after.name).bind(name).execute(&mut *db).await?;
            let Some(action) = action else { continue };
            let insert = query("INSERT INTO behaviors (app, name, action) VALUES ($1, $2, $3)");
            let action = json!(**action).to_string();
            insert.bind(&after.name).bind(name).bind(action).execute(&mut *db).await?;
        }
        for (id, token) in differences(&before.tokens, &after.tokens) {
            query("DELETE FROM agent_tokens WHERE id = $1").bind(id).execute(&mut *db).await?;
            let Some(token) = token else { continue };
            let sql = "INSERT INTO agent_tokens (id, app, digest, author, created_at) \
                       VALUES ($1, $2, $3, $4, $5)";
            (query(sql).bind(id).bind(&after.name).bind(&token.digest).bind(&token.author))
                .bind(token.created_at.as_microsecond())
                .execute(&mut *db)
                .await?;
        }
        if let Some(machine) = self.forget {
            let delete = query("DELETE FROM machines WHERE app = $1 AND name = $2");
            delete.bind(&after.name).bind(machine).execute(db).await?;
        }
        Ok(())
    }

    async fn write_rule(&self, db: &mut SqliteConnection, new: &StoredRule) -> Result<()> {
        let blank = StoredRule::named("");
        let old = self.before.rules.get(&new.id).map_or(&blank, |old| old);
        let sql = "INSERT INTO rules (id, app, name, revision, enabled, base) \
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) \
                   DO UPDATE SET name = $3, revision = $4, enabled = $5, base = $6";
        (query(sql).bind(&new.id).bind(&self.after.name).bind(&new.name).bind(&new.revision))
            .bind(new.enabled)
            .bind(&new.base)
            .execute(&mut *db)
            .await?;
        if let Some(rule) = new.rule.as_ref().filter(|_| new.revision != old.revision) {
            let sql = "INSERT INTO revisions \
                       (app, rule_id, position, revision, content, author, created_at) \
                       SELECT $1, $2, COALESCE(MAX(position), 0) + 1, $3, $4, $5, $6 \
                       FROM revisions WHERE rule_id = $2";
            (query(sql).bind(&self.after.name).bind(&new.id).bind(&new.revision))
                .bind(rule.to_json().to_string())
                .bind(self.actor)
                .bind(self.now.as_microsecond())
                .execute(&mut *db)
                .await?;
        }
        write_machine_settings(db, old, new).await?;
        write_canaries(db, old, new).await
    }
}

async fn write_machine_settings(
    db: &mut SqliteConnection,
    old: &StoredRule,
    new: &StoredRule,
) -> Result<()> {
    for (machine, enabled) in differences(&old.machines, &new.machines) {
        let delete = query("DELETE FROM machine_switches WHERE rule_id = $1 AND machine = $2");
        delete.bind(&new.id).bind(machine).execute(&mut *db).await?;
        let Some(enabled) = enabled else { continue };
        let sql = "INSERT INTO machine_switches (rule_id, machine, enabled) VALUES ($1, $2, $3)";
        query(sql).bind(&new.id).bind(machine).bind(enabled).execute(&mut *db).await?;
    }
    for (machine, base) in differences(&old.bases, &new.bases) {
        let delete = query("DELETE FROM machine_bases WHERE rule_id = $1 AND machine = $2");
        delete.bind(&new.id).bind(machine).execute(&mut *db).await?;
        let Some(base) = base else { continue };
        let sql = "INSERT INTO machine_bases (rule_id, machine, base) VALUES ($1, $2, $3)";
        query(sql).bind(&new.id).bind(machine).bind(base).execute(&mut *db).await?;
    }
    Ok(())
}

async fn write_canaries(
    db: &mut SqliteConnection,
    old: &StoredRule,
    new: &StoredRule,
) -> Result<()> {
    for (key, record) in differences(&old.canaries, &new.canaries) {
        let keyed = |sql: &'static str| {
            query(sql).bind(&new.id).bind(&key.token).bind(&key.machine).bind(&key.process)
        };
        let delete = "DELETE FROM canaries \
                      WHERE rule_id = $1 AND token = $2 AND machine = $3 AND process = $4";
        keyed(delete).execute(&mut *db).await?;
        let Some(record) = record else { continue };
        let insert = "INSERT INTO canaries \
                      (rule_id, token, machine, process, author, started_at, ending, ended_at, \
                      terms, judged, json_bytes, regex_bytes) \
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
        let (ending, ended_at) = record.ended.unzip();
        (keyed(insert).bind(&record.author).bind(record.started_at.as_microsecond()))
            .bind(json!(ending).as_str().map(str::to_owned))
            .bind(ended_at.map(Timestamp::as_microsecond))
            .bind(json!(record.terms).to_string())
            .bind(record.judged.map(|judged| json!(judged).to_string()))
            .bind(record.weight.json as i64)
            .bind(record.weight.regexes as i64)
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

/// The keys that were removed, and then those that were added or changed, with their new values.
fn differences<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> Vec<(&'a K, Option<&'a V>)> {
    differences_by(old, new, V::eq)
}

fn differences_by<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
    same: fn(&V, &V) -> bool,
) -> Vec<(&'a K, Option<&'a V>)> {
    let removed = old.keys().filter(|key| !new.contains_key(key)).map(|key| (key, None));
    let changed =
        new.iter().filter(|(key, value)| !old.get(key).is_some_and(|old| same(old, value)));
    removed.chain(changed.map(|(key, value)| (key, Some(value)))).collect()
}
