//! The audit trail. A change's event is only ever written in the transaction of that change.

use std::borrow::Borrow;
use std::num::NonZeroU32;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Result, Row, Sqlite, SqliteConnection, query, query_as, query_scalar};

use super::Database;
use super::batch::Batch;
use super::connection::time;
use crate::model::{App, ChangeMark, Event};

const MAX_SEARCH_WORDS: usize = 16;
const MAX_WORD_CHARS: usize = 256;
/// How much of a backlog one write removes, so that a new limit on a long trail stalls nothing.
const BACKLOG_AT_ONCE: usize = 200;
/// Of each account in each app, so that nobody's searches push out a change, or another's searches.
const KEPT_READS: u32 = 10_000;

/// Which events to read.
#[derive(Default)]
pub(crate) struct EventFilter<'a> {
    /// None for those of no present app: users, tokens, webhooks, and apps that were removed.
    pub app: Option<&'a str>,
    pub rule_id: Option<&'a str>,
    /// Words that must all occur.
    pub search: &'a str,
    /// Without it, content that has a digest is not searched, or one could be spelt out by trial.
    pub reads_digests: bool,
    /// Only events with a lower id.
    pub before: Option<i64>,
}

pub(super) async fn record(db: &mut SqliteConnection, event: &Event) -> Result<()> {
    let mut batch = Batch::default();
    add(&mut batch, [event]);
    batch.prepare().run(db).await
}

/// The events are numbered for one statement, so a large batch must be staged. Returns how many
/// there were.
pub(super) fn add(
    batch: &mut Batch,
    events: impl IntoIterator<Item = impl Borrow<Event>>,
) -> usize {
    let insert = "INSERT INTO audit (id, at, actor, action, app, present_app, rule_id, subject, \
                  before_json, after_json, sentence, words) \
                  SELECT (SELECT COALESCE(MAX(id), 0) FROM audit) + column1, column2, column3, \
                  column4, column5, column5, column6, column7, column8, column9, column10, \
                  column11 FROM ROWS";
    let mut number = 0;
    for event in events {
        number += 1;
        let event = event.borrow();
        let Event { at, actor, action, app, rule_id, subject, before, after } = event;
        let (at, action, sentence) = (at.as_microsecond(), action.name(), event.sentence());
        let [before, after] = [before, after].map(|json| json.as_ref().map(Value::to_string));
        // Lowered here, since SQLite can only do that for ASCII.
        let words = format!("{sentence} {action}").to_lowercase();
        let row = json!([
            number, at, actor, action, app, rule_id, subject, before, after, sentence, words
        ]);
        batch.add(insert, row);
    }
    number
}

/// The id of the app's latest change, which trimming never removes. It is 0 for a removed app.
pub(super) async fn version(db: &mut SqliteConnection, app: &str) -> Result<i64> {
    let sql = "SELECT COALESCE(MAX(id), 0) FROM audit WHERE present_app = $1 AND is_read = FALSE";
    query_scalar(sql).bind(app).fetch_one(db).await
}

/// Removes an app's changes beyond the latest `kept`, after a write that `added` some. A revision
/// leaves with the event that replaced or deleted it, which is the last one to name it.
pub(super) async fn trim(
    db: &mut SqliteConnection,
    app: &str,
    kept: Option<NonZeroU32>,
    added: usize,
) -> Result<()> {
    let Some(kept) = kept else { return Ok(()) };
    let sql = "SELECT id FROM audit WHERE present_app = $1 AND is_read = FALSE \
               ORDER BY id DESC LIMIT 1 OFFSET $2";
    let newest = query_scalar(sql).bind(app).bind(kept.get()).fetch_optional(&mut *db);
    let Some::<i64>(newest) = newest.await? else { return Ok(()) };
    let revisions = "DELETE FROM revisions WHERE revision IN (SELECT before_json ->> 'revision' \
                     FROM audit WHERE present_app = $1 AND is_read = FALSE AND id <= $2 \
                     ORDER BY id LIMIT $3)";
    let events = "DELETE FROM audit WHERE id IN (SELECT id FROM audit \
                  WHERE present_app = $1 AND is_read = FALSE AND id <= $2 ORDER BY id LIMIT $3)";
    for sql in [revisions, events] {
        let delete = query(sql).bind(app).bind(newest).bind((added + BACKLOG_AT_ONCE) as i64);
        delete.execute(&mut *db).await?;
    }
    Ok(())
}

impl Database {
    /// Records that someone asked about one client of `app`. It changes nothing, so it moves no
    /// version, waits for no edit and is told to no webhook.
    pub async fn record_read(&self, app: &App, event: Event) -> Result<()> {
        let _job = self.job_lock().await;
        let writer = self.write_lock().await;
        let mut tx = writer.begin().await?;
        let exists = query("SELECT 1 FROM apps WHERE name = $1 AND id = $2");
        if exists.bind(&app.name).bind(&app.id).fetch_optional(&mut *tx).await?.is_none() {
            return tx.rollback().await;
        }
        let event = event.in_app(&app.name);
        record(&mut tx, &event).await?;
        let mark = "UPDATE audit SET is_read = TRUE WHERE id = (SELECT MAX(id) FROM audit)";
        query(mark).execute(&mut *tx).await?;
        let trim = "DELETE FROM audit WHERE id = (SELECT id FROM audit WHERE present_app = $1 \
                    AND actor = $2 AND is_read ORDER BY id DESC LIMIT 1 OFFSET $3)";
        query(trim).bind(&app.name).bind(&event.actor).bind(KEPT_READS).execute(&mut *tx).await?;
        tx.commit().await
    }

    /// What `keep` makes of each event and its id, newest first, until it gives None. A parsed event
    /// can take megabytes, so there is only one at a time.
    pub async fn events<T>(
        &self,
        filter: &EventFilter<'_>,
        skip: u32,
        limit: u32,
        mut keep: impl FnMut(i64, Event) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut select = filter.select("*");
        select.push(" ORDER BY id DESC LIMIT ").push_bind(limit).push(" OFFSET ").push_bind(skip);
        let (mut rows, mut kept) = (select.build().fetch(self.readers_for(filter)), Vec::new());
        while let Some(row) = rows.try_next().await? {
            let (id, event) = event(&row)?;
            let Some(item) = keep(id, event) else { break };
            kept.push(item);
        }
        Ok(kept)
    }

    pub async fn count_events(&self, filter: &EventFilter<'_>) -> Result<u32> {
        filter.select("COUNT(*)").build_query_scalar().fetch_one(self.readers_for(filter)).await
    }

    fn readers_for(&self, filter: &EventFilter) -> &sqlx::SqlitePool {
        let is_search = !filter.search.trim().is_empty() || filter.rule_id.is_some();
        if is_search { &self.searches } else { &self.pool }
    }

    /// The latest 200 changes that bear on decisions, oldest first. A rule's include the switch.
    pub async fn change_marks(
        &self,
        app: &str,
        rule_id: Option<&str>,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<ChangeMark>> {
        let sql = "SELECT at, sentence FROM audit WHERE present_app = $1 AND at BETWEEN $2 AND $3 \
                   AND NOT is_read AND action <> 'key.reset' \
                   AND (action = 'app.switch' OR rule_id = COALESCE($4, rule_id)) \
                   ORDER BY at DESC LIMIT 200";
        let select = query_as(sql).bind(app).bind(from.as_microsecond()).bind(to.as_microsecond());
        let rows: Vec<(i64, String)> = select.bind(rule_id).fetch_all(&self.pool).await?;
        let mark = |(at, sentence)| Ok(ChangeMark { at: time(at)?, sentence });
        rows.into_iter().rev().map(mark).collect()
    }
}

impl EventFilter<'_> {
    fn select(&self, columns: &'static str) -> QueryBuilder<Sqlite> {
        let mut sql = QueryBuilder::new(format!("SELECT {columns} FROM audit WHERE present_app "));
        match self.app {
            Some(app) => sql.push("= ").push_bind(app),
            None => sql.push("IS NULL"),
        };
        if let Some(id) = self.rule_id {
            sql.push(" AND rule_id = ").push_bind(id);
        }
        if let Some(id) = self.before {
            sql.push(" AND id < ").push_bind(id);
        }
        let content = match self.reads_digests {
            true => "before_json, after_json",
            false => {
                "IIF(INSTR(before_json, 'sha256:'), '', before_json), \
                      IIF(INSTR(after_json, 'sha256:'), '', after_json)"
            }
        };
        for word in self.search.to_lowercase().split_whitespace().take(MAX_SEARCH_WORDS) {
            let word: String = word.chars().take(MAX_WORD_CHARS).collect();
            let literal = word.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            sql.push(format!(" AND LOWER(CONCAT_WS(' ', words, rule_id, {content})) LIKE "));
            sql.push_bind(format!("%{literal}%")).push(" ESCAPE '!'");
        }
        sql
    }
}

pub(super) fn event(row: &SqliteRow) -> Result<(i64, Event)> {
    let json = |column| {
        let text: Option<&str> = row.try_get(column)?;
        text.map(serde_json::from_str).transpose().map_err(sqlx::Error::decode)
    };
    let action = Value::String(row.try_get("action")?);
    let event = Event {
        at: time(row.try_get("at")?)?,
        actor: row.try_get("actor")?,
        action: serde_json::from_value(action).map_err(sqlx::Error::decode)?,
        app: row.try_get("app")?,
        rule_id: row.try_get("rule_id")?,
        subject: row.try_get("subject")?,
        before: json("before_json")?,
        after: json("after_json")?,
    };
    Ok((row.try_get("id")?, event))
}
