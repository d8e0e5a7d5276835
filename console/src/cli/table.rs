//! Columns that line up in any script.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::output::plain;

const GAP: usize = 2;

pub(crate) struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: &[&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(str::to_owned)] }
    }

    pub fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells.map(|cell| plain(&cell)));
    }

    /// The table, or this line if it has no rows.
    pub fn or(&self, instead: &str) -> String {
        if self.rows.len() > 1 { self.to_string() } else { format!("{instead}\n") }
    }
}

/// A column with nothing under its heading is left out.
impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cells = |column: usize| self.rows.iter().map(move |row| &row[column]);
        let columns: Vec<(usize, usize)> = (0..COLUMNS)
            .filter(|column| cells(*column).skip(1).any(|cell| !cell.is_empty()))
            .map(|column| (column, cells(column).map(|cell| cell.width()).max().unwrap_or(0)))
            .collect();
        for row in self.rows.iter().filter(|_| !columns.is_empty()) {
            let (mut line, mut padding) = (String::new(), 0);
            for (column, width) in &columns {
                let cell = &row[*column];
                if !cell.is_empty() {
                    line += &" ".repeat(std::mem::take(&mut padding));
                    line += cell;
                }
                padding += width - cell.width() + GAP;
            }
            writeln!(f, "{line}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_combining_and_escaped_characters_line_up() {
        let mut table = Table::new(&["NAME", "UNUSED", "STATE"]);
        for (name, state) in [("结账页", "on"), ("e\u{301}", "off"), ("a\tb", "on"), ("z", "")] {
            table.row([name, "", state].map(str::to_owned));
        }
        let lines = ["NAME    STATE", "结账页  on", "e\u{301}       off", r"a\tb    on", "z", ""];
        assert_eq!(table.to_string(), lines.join("\n"));
    }
}
