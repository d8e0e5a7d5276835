//! Many rows in few statements, made ready before the transaction begins.

use serde_json::Value;
use sqlx::{QueryBuilder, Result, Sqlite, SqliteConnection};

/// Well within SQLite's limit on a statement's parameters.
const ROWS_IN_A_STATEMENT: usize = 500;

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

    pub fn is_large(&self) -> bool {
        self.0.iter().any(|(_, rows)| rows.len() > ROWS_IN_A_STATEMENT)
    }

    /// Statements that carry their own rows.
    pub fn prepare(self) -> Statements {
        let mut statements = Vec::new();
        for (sql, rows) in &self.0 {
            statements.extend(rows.chunks(ROWS_IN_A_STATEMENT).map(|rows| with_rows(sql, rows)));
        }
        Statements(statements)
    }

    /// One statement for all of its rows, which wait in a temporary table of this connection.
    /// Filling those tables locks nothing, and the transaction is that much shorter.
    pub async fn stage(self, db: &mut SqliteConnection) -> Result<Statements> {
        let mut statements = Vec::new();
        for (number, (sql, rows)) in self.0.into_iter().enumerate() {
            let table = format!("temp.batch{number}");
            let mut fill = format!("CREATE TABLE {table} AS SELECT * FROM ROWS");
            for rows in rows.chunks(ROWS_IN_A_STATEMENT) {
                with_rows(&fill, rows).build().execute(&mut *db).await?;
                fill = format!("INSERT INTO {table} SELECT * FROM ROWS");
            }
            statements.push(QueryBuilder::new(sql.replace("ROWS", &table)));
        }
        Ok(Statements(statements))
    }
}

fn with_rows(sql: &str, rows: &[Vec<Value>]) -> QueryBuilder<Sqlite> {
    let (head, tail) = sql.split_once("ROWS").expect("a batch's statement takes ROWS");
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
    statement
}

impl Statements {
    pub async fn run(&mut self, db: &mut SqliteConnection) -> Result<()> {
        for statement in &mut self.0 {
            statement.build().execute(&mut *db).await?;
        }
        Ok(())
    }
}
