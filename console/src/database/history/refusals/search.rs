//! Finding records of refusals. Every query follows an index that is in order of time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Result, Row, Sqlite, query_as, query_scalar};
use tidegate_shared::digest::KeyDigest;
use tidegate_shared::protocol::FOLD_SECONDS;

use crate::database::history::handle::HistoryFile;
use crate::model::{HOUR_MS, Lack, Refusal, SENDER_BITS};

/// The longest that a record of one key lasts.
const SPAN_MS: i64 = (FOLD_SECONDS as i64 + 1) * 1_000;

/// Which records to read. All that is given must hold.
#[derive(Default)]
pub(crate) struct RefusalFilter {
    pub app: i64,
    /// The id that a reference holds.
    pub record: Option<u64>,
    /// Any of these. With none, any value.
    pub value: Vec<Candidate>,
    pub address: Option<KeyDigest>,
    pub rule_id: Option<String>,
    /// Records that overlap these two times.
    pub from: i64,
    pub to: i64,
    /// Only those after this first time and number, newest first.
    pub before: Option<(i64, i64)>,
}

/// One digest that a typed value may have.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Candidate {
    pub digest: KeyDigest,
    /// Whether it stands for the value under any limit. If not, these two say under which.
    pub is_exact: bool,
    pub if_case_is_ignored: bool,
    pub rule_ids: Vec<String>,
}

impl HistoryFile {
    /// Newest first.
    pub async fn refusals(&mut self, filter: &RefusalFilter, limit: usize) -> Result<Vec<Refusal>> {
        let any = filter.value.is_empty().then_some(None);
        let mut found = BTreeMap::new();
        for value in filter.value.iter().map(Some).chain(any) {
            let mut select = filter.select(value, limit);
            for row in select.build().persistent(false).fetch_all(&mut self.db).await? {
                let record = refusal(&row)?;
                found.insert(Reverse((record.first_at, record.number)), record);
            }
        }
        Ok(found.into_values().take(limit).collect())
    }

    /// What the filter's time lacks, by rule, for the `limit` rules that lacked anything last.
    pub async fn lacks(
        &mut self,
        filter: &RefusalFilter,
        limit: u32,
    ) -> Result<Vec<(String, Lack)>> {
        let sql = "SELECT rule_id, SUM(dropped), SUM(merged), MIN(lacking_from), \
                   MAX(lacking_until) FROM refusal_groups WHERE app = $1 AND hour <= $3 \
                   AND lacking_until >= $2 AND lacking_from <= $3 AND dropped + merged > 0 \
                   AND rule_id IN (COALESCE($4, rule_id), '') \
                   GROUP BY rule_id ORDER BY MAX(lacking_until) DESC LIMIT $5";
        let select = query_as(sql).bind(filter.app).bind(filter.from).bind(filter.to);
        let rows = select.bind(&filter.rule_id).bind(limit).fetch_all(&mut self.db).await?;
        let lack = |(id, dropped, merged, from, until)| (id, Lack { dropped, merged, from, until });
        Ok(rows.into_iter().map(lack).collect())
    }

    /// The time of the latest record that the filter may miss, since another key made its digests.
    pub async fn last_under_another_key(
        &mut self,
        filter: &RefusalFilter,
        check: KeyDigest,
    ) -> Result<Option<i64>> {
        let sql = "SELECT MAX(last_at) FROM refusal_groups WHERE app = $1 \
                   AND hour BETWEEN $2 AND $3 AND last_at >= $4 AND bytes > 0 AND key_check <> $5 \
                   AND rule_id IN (COALESCE($6, rule_id), '')";
        let select = query_scalar(sql).bind(filter.app).bind(filter.from - HOUR_MS - SPAN_MS);
        let select = select.bind(filter.to).bind(filter.from).bind(check.0 as i64);
        select.bind(&filter.rule_id).fetch_one(&mut self.db).await
    }
}

impl RefusalFilter {
    fn select(&self, value: Option<&Candidate>, limit: usize) -> QueryBuilder<Sqlite> {
        let Self { app, record, address, rule_id, from, to, before, .. } = self;
        // The rows that lead, as `lead`: the fewest that any index can give.
        let digest = value.map(|it| it.digest).or(*address).filter(|_| record.is_none());
        let mut sql = QueryBuilder::new(
            "SELECT DISTINCT lead.first_at, lead.number, it.machine, \
                                         it.rule_id, it.last_at, it.count, it.grounds FROM ",
        );
        sql.push(if digest.is_some() { "refusal_digests" } else { "refusals" });
        sql.push(" lead CROSS JOIN refusals it WHERE it.number = lead.number");
        sql.push(" AND it.app = ").push_bind(app).push(" AND it.last_at >= ").push_bind(from);
        sql.push(" AND it.first_at <= ").push_bind(to);
        if let Some(id) = record {
            let first = (*id as i64) << SENDER_BITS;
            sql.push(" AND lead.number BETWEEN ").push_bind(first);
            sql.push(" AND ").push_bind(first | ((1 << SENDER_BITS) - 1));
        } else {
            match (digest, rule_id) {
                (Some(digest), _) => sql.push(" AND lead.digest = ").push_bind(digest.0 as i64),
                (None, None) => sql.push(" AND lead.app = ").push_bind(app),
                (None, Some(id)) => {
                    sql.push(" AND lead.app = ").push_bind(app);
                    sql.push(" AND lead.rule_id = ").push_bind(id)
                }
            };
            sql.push(" AND lead.first_at BETWEEN ").push_bind(from - SPAN_MS);
            sql.push(" AND ").push_bind(before.map_or(*to, |(at, _)| at.min(*to)));
        }
        if let Some((at, number)) = before {
            sql.push(" AND (it.first_at < ").push_bind(at).push(" OR it.first_at = ").push_bind(at);
            sql.push(" AND it.number < ").push_bind(number).push(")");
        }
        if let Some(id) = rule_id {
            sql.push(" AND it.rule_id = ").push_bind(id);
        }
        let has =
            " AND EXISTS (SELECT 1 FROM refusal_digests WHERE number = it.number AND digest = ";
        // Under the key `ip`, an address is a value too.
        if let Some(address) = address {
            sql.push(has).push_bind(address.0 as i64).push(")");
        }
        if let Some(Candidate { digest, is_exact, if_case_is_ignored, rule_ids }) = value {
            sql.push(has).push_bind(digest.0 as i64).push(" AND NOT is_address)");
            if !is_exact {
                sql.push(" AND (it.ignores_case AND ").push_bind(if_case_is_ignored);
                sql.push(" OR it.rule_id IN (NULL");
                for id in rule_ids {
                    sql.push(", ").push_bind(id);
                }
                sql.push("))");
            }
        }
        sql.push(" ORDER BY lead.first_at DESC, lead.number DESC LIMIT ").push_bind(limit as i64);
        sql
    }
}

fn refusal(row: &SqliteRow) -> Result<Refusal> {
    Ok(Refusal {
        number: row.try_get("number")?,
        machine: row.try_get("machine")?,
        rule_id: row.try_get("rule_id")?,
        first_at: row.try_get("first_at")?,
        last_at: row.try_get("last_at")?,
        count: row.try_get("count")?,
        grounds: serde_json::from_str(row.try_get("grounds")?).map_err(sqlx::Error::decode)?,
    })
}

#[cfg(test)]
mod tests {
    use sqlx::AssertSqlSafe;

    use super::*;

    #[tokio::test]
    async fn no_search_scans_a_table_or_sorts_more_than_one_record_s_rows() {
        let dir = tempfile::tempdir().unwrap();
        let mut file = HistoryFile::open(&dir.path().join("history")).await.unwrap();
        for given in 0..32 {
            let has = |bit: u32| given >> bit & 1 == 1;
            let filter = RefusalFilter {
                record: has(0).then_some(1),
                address: has(1).then_some(KeyDigest(1)),
                rule_id: has(2).then(String::new),
                before: has(3).then_some((1, 1)),
                ..RefusalFilter::default()
            };
            let select = filter.select(has(4).then(Candidate::default).as_ref(), 1);
            let explain = AssertSqlSafe(format!("EXPLAIN QUERY PLAN {}", select.into_string()));
            let steps: Vec<(i64, i64, i64, String)> =
                query_as(explain).fetch_all(&mut file.db).await.unwrap();
            let plan = String::from_iter(steps.into_iter().map(|step| step.3 + "\n"));
            let index = match () {
                () if has(0) => "INTEGER PRIMARY KEY",
                () if has(1) || has(4) => "refusals_by_digest",
                () if has(2) => "refusals_of_rule",
                () => "refusals_of_app",
            };
            assert!(plan.lines().next().unwrap().contains(index), "{given}: {plan}");
            assert!(!plan.contains("SCAN") && (has(0) || !plan.contains("ORDER BY")), "{plan}");
        }
    }
}
