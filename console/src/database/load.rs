//! Reading apps back.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, SqliteConnection, query};
use tidegate_shared::rule::{Action, Rule};

use super::Database;
use super::connection::time;
use super::key_file::Secret;
use crate::model::{
    AgentToken, App, CanaryKey, CanaryRecord, MachineRecord, Revision, Settings, StoredRule, Weight,
};

const RULES: &str = "SELECT rules.*, revisions.content FROM rules \
    LEFT JOIN revisions ON revisions.revision = rules.revision WHERE rules.app = $1";
const SWITCHES: &str =
    "SELECT it.* FROM machine_switches it JOIN rules ON rules.id = it.rule_id WHERE app = $1";
const BASES: &str =
    "SELECT it.* FROM machine_bases it JOIN rules ON rules.id = it.rule_id WHERE app = $1";
const CANARIES: &str =
    "SELECT it.* FROM canaries it JOIN rules ON rules.id = it.rule_id WHERE app = $1";

impl Database {
    /// Every app, with its machines. Anything unreadable is an error: leaving a rule out would
    /// switch it off on every machine.
    pub async fn apps(&self) -> Result<Vec<(App, Vec<MachineRecord>)>> {
        let mut db = self.pool.begin().await?;
        let mut apps = Vec::new();
        for row in query("SELECT * FROM apps").fetch_all(&mut *db).await? {
            let app = app(&mut db, &row, &self.secret).await?;
            let machines =
                rows(&mut db, "SELECT * FROM machines WHERE app = $1", &app.name).await?;
            apps.push((app, machines.iter().map(machine).collect::<Result<_>>()?));
        }
        Ok(apps)
    }

    /// Whether an agent token with this digest belonged to an app that has been removed.
    pub async fn is_of_a_removed_app(&self, app: &str, digest: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM former_agent_tokens \
                   WHERE app_name = $1 AND digest = $2 AND app IS NULL";
        Ok(query(sql).bind(app).bind(digest).fetch_optional(&self.lookups).await?.is_some())
    }

    /// One app, as of one moment.
    pub async fn app(&self, name: &str) -> Result<Option<App>> {
        let mut db = self.lookups.begin().await?;
        match rows(&mut db, "SELECT * FROM apps WHERE name = $1", name).await?.pop() {
            Some(row) => app(&mut db, &row, &self.secret).await.map(Some),
            None => Ok(None),
        }
    }

    /// What `keep` makes of each of a rule's latest revisions, newest first.
    pub async fn revisions<T>(
        &self,
        app: &str,
        id: &str,
        keep: impl Fn(Revision) -> T,
    ) -> Result<Vec<T>> {
        let sql = "SELECT * FROM revisions WHERE app = $1 AND rule_id = $2 \
                   ORDER BY position DESC LIMIT 100";
        let (mut rows, mut kept) = (query(sql).bind(app).bind(id).fetch(&self.pool), Vec::new());
        while let Some(row) = rows.try_next().await? {
            kept.push(keep(revision(&row)?));
        }
        Ok(kept)
    }

    /// The same revisions by name, for a reader that takes one at a time.
    pub async fn revision_names(&self, app: &str, id: &str) -> Result<Vec<String>> {
        let sql = "SELECT revision FROM revisions WHERE app = $1 AND rule_id = $2 \
                   ORDER BY position DESC LIMIT 100";
        sqlx::query_scalar(sql).bind(app).bind(id).fetch_all(&self.pool).await
    }

    /// The positions of the revisions whose text `matches`, newest first. None is parsed.
    pub async fn find_revisions(
        &self,
        app: &str,
        id: &str,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Vec<i64>> {
        let sql = "SELECT position, revision || ' ' || author || ' ' || content AS words \
                   FROM revisions WHERE app = $1 AND rule_id = $2 ORDER BY position DESC";
        let (mut rows, mut found) =
            (query(sql).bind(app).bind(id).fetch(&self.searches), Vec::new());
        while let Some(row) = rows.try_next().await? {
            if matches(row.try_get("words")?) {
                found.push(row.try_get("position")?);
            }
        }
        Ok(found)
    }

    /// One revision, with the content of the one before it.
    pub async fn revision_at(
        &self,
        app: &str,
        id: &str,
        position: i64,
    ) -> Result<Option<(Revision, Option<Rule>)>> {
        let sql = "SELECT it.*, old.content AS replaced FROM revisions it LEFT JOIN revisions old \
                   ON old.rule_id = it.rule_id AND old.position = it.position - 1 \
                   WHERE it.app = $1 AND it.rule_id = $2 AND it.position = $3";
        let row = query(sql).bind(app).bind(id).bind(position).fetch_optional(&self.pool).await?;
        let Some(row) = row else { return Ok(None) };
        let replaced: Option<&str> = row.try_get("replaced")?;
        Ok(Some((revision(&row)?, replaced.map(|json| parse(id, json)).transpose()?)))
    }

    pub async fn revision(&self, app: &str, id: &str, wanted: &str) -> Result<Option<Revision>> {
        let sql = "SELECT * FROM revisions WHERE app = $1 AND rule_id = $2 AND revision = $3";
        let row = query(sql).bind(app).bind(id).bind(wanted).fetch_optional(&self.lookups).await?;
        row.as_ref().map(revision).transpose()
    }
}

async fn app(db: &mut SqliteConnection, row: &SqliteRow, secret: &Secret) -> Result<App> {
    let (name, switch): (String, &str) = (row.try_get("name")?, row.try_get("switch")?);
    let id: String = row.try_get("id")?;
    let mut app = App {
        key: secret.key_of(&name, &id),
        id,
        version: super::audit::version(db, &name).await?,
        rules: rules(db, &name).await?,
        resets: super::resets::load(db, &name).await?,
        switch: serde_json::from_value(switch.into()).map_err(sqlx::Error::decode)?,
        applied: parse(&name, row.try_get("applied")?)?,
        name,
        ..App::default()
    };
    for row in rows(db, "SELECT * FROM behaviors WHERE app = $1", &app.name).await? {
        let name: String = row.try_get("name")?;
        let action = Action::from_json(&parse(&name, row.try_get("action")?)?);
        let action = action.map_err(|problems| unreadable(&name, problems))?;
        app.behaviors.insert(name, Arc::new(action));
    }
    for row in rows(db, "SELECT * FROM agent_tokens WHERE app = $1", &app.name).await? {
        let token = AgentToken {
            id: row.try_get("id")?,
            digest: row.try_get("digest")?,
            author: row.try_get("author")?,
            created_at: time(row.try_get("created_at")?)?,
        };
        app.tokens.insert(token.id.clone(), token);
    }
    Ok(app)
}

async fn rules(db: &mut SqliteConnection, app: &str) -> Result<BTreeMap<String, Arc<StoredRule>>> {
    let mut rules = BTreeMap::new();
    for row in rows(db, RULES, app).await? {
        let name = row.try_get("name")?;
        let content: Option<&str> = row.try_get("content")?;
        let stored = StoredRule {
            id: row.try_get("id")?,
            revision: row.try_get("revision")?,
            rule: content.map(|content| parse(name, content)).transpose()?,
            bytes: content.map_or(0, str::len),
            settings: Settings {
                by_label: parse(name, row.try_get("label_settings")?)?,
                ..Settings::all(row.try_get("enabled")?)
            },
            disables: parse(name, row.try_get("disables")?)?,
            base: row.try_get("base")?,
            ..StoredRule::named(name)
        };
        rules.insert(stored.id.clone(), stored);
    }
    for row in rows(db, SWITCHES, app).await? {
        let (machine, enabled) = (row.try_get("machine")?, row.try_get("enabled")?);
        owner(&mut rules, &row)?.settings.machines.insert(machine, enabled);
    }
    for row in rows(db, BASES, app).await? {
        owner(&mut rules, &row)?.bases.insert(row.try_get("machine")?, row.try_get("base")?);
    }
    for row in rows(db, CANARIES, app).await? {
        let (key, record) = canary(&row)?;
        owner(&mut rules, &row)?.canaries.insert(key, record);
    }
    Ok(rules.into_iter().map(|(id, stored)| (id, Arc::new(stored))).collect())
}

async fn rows(db: &mut SqliteConnection, sql: &'static str, app: &str) -> Result<Vec<SqliteRow>> {
    query(sql).bind(app).fetch_all(db).await
}

fn machine(row: &SqliteRow) -> Result<MachineRecord> {
    Ok(MachineRecord {
        name: row.try_get("name")?,
        labels: parse("labels", row.try_get("labels")?)?,
        former_labels: parse("labels", row.try_get("former_labels")?)?,
        version: row.try_get("version")?,
        token_id: row.try_get("token_id")?,
        last_seen: time(row.try_get("last_seen")?)?,
    })
}

fn revision(row: &SqliteRow) -> Result<Revision> {
    Ok(Revision {
        revision: row.try_get("revision")?,
        rule: parse(row.try_get("rule_id")?, row.try_get("content")?)?,
        author: row.try_get("author")?,
        at: time(row.try_get("created_at")?)?,
    })
}

fn canary(row: &SqliteRow) -> Result<(CanaryKey, CanaryRecord)> {
    let key = CanaryKey {
        token: row.try_get("token")?,
        machine: row.try_get("machine")?,
        process: row.try_get("process")?,
    };
    let ended = match row.try_get::<Option<&str>, _>("ending")? {
        None => None,
        Some(ending) => {
            let ending = serde_json::from_value(ending.into()).map_err(sqlx::Error::decode)?;
            Some((ending, time(row.try_get("ended_at")?)?))
        }
    };
    let (author, started_at) = (row.try_get("author")?, time(row.try_get("started_at")?)?);
    let limits = parse("a canary's terms", row.try_get("terms")?)?;
    let judged: Option<&str> = row.try_get("judged")?;
    let judged = judged.map(|json| parse("a guard's counts", json)).transpose()?;
    let bytes = |column| row.try_get::<u64, _>(column).map(|bytes| bytes as usize);
    let weight = Weight { json: bytes("json_bytes")?, regexes: bytes("regex_bytes")? };
    Ok((key, CanaryRecord { author, started_at, ended, limits, weight, judged }))
}

fn owner<'a>(
    rules: &'a mut BTreeMap<String, StoredRule>,
    row: &SqliteRow,
) -> Result<&'a mut StoredRule> {
    rules.get_mut(row.try_get::<&str, _>("rule_id")?).ok_or(sqlx::Error::RowNotFound)
}

fn parse<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| unreadable(what, error))
}

fn unreadable(what: &str, why: impl Display) -> sqlx::Error {
    sqlx::Error::Decode(format!("this version cannot read {what:?}: {why}").into())
}
