//! Many rows in few statements, made ready before the transaction begins.

use serde_json::Value;
use sqlx::{QueryBuilder, Result, Sqlite, SqliteConnection};

/// Well within SQLite's limit on a statement's parameters.
pub(super) const ROWS_IN_A_STATEMENT: usize = 500;

/// Rows, by the statement that takes them. Statements run in the order of their first rows.
#[derive(Default)]
pub(super) struct Batch(Vec<(&'static str, Vec<Vec<Value>>)>);

pub(super) struct Statements(Vec<QueryBuilder<Sqlite>>);

impl Batch {
    /// In `sql`, `ROWS` stands for a table of all its rows, with `column1`, `column2` and so on.
    /// `row` is an array of strings, integers, booleans and nulls.
    pub fn add(&mut self, sql: &'static str, row: Value) {
        let Value::Array(row) = row else { unreachable!("a row is an array") };
        match self.0.iter_mut().find(|(other, _)| *other == sql) {
            Some((_, rows)) => rows.push(row),
            None => self.0.push((sql, vec![row])),
        }
    }

    pub fn prepare(self) -> Statements {
        let mut statements = Vec::new();
        for (sql, rows) in &self.0 {
            let (head, tail) = sql.split_once("ROWS").expect("a batch's statement takes ROWS");
            for rows in rows.chunks(ROWS_IN_A_STATEMENT) {
                let mut statement = QueryBuilder::new(format!("{head}("));
                statement.push_values(rows, |mut values, row| {
                    for value in row {
                        match value {
                            Value::Bool(flag) => values.push_bind(flag),
                            Value::Number(number) => values.push_bind(number.as_i64()),
                            text => values.push_bind(text.as_str()),
                        };
                    }
                });
                statement.push(") AS batch").push(tail);
                statements.push(statement);
            }
        }
        Statements(statements)
    }
}

impl Statements {
    pub async fn run(&mut self, db: &mut SqliteConnection) -> Result<()> {
        for statement in &mut self.0 {
            statement.build().execute(&mut *db).await?;
        }
        Ok(())
    }
}
