//! An open history file, which the charts' queries and those of refusals share.

use sqlx::SqliteConnection;

use crate::model::Recent;

pub(crate) struct HistoryFile {
    pub(super) db: SqliteConnection,
    /// The numbers of records. One that comes back as it grows is still one dropped record.
    pub(super) evicted: Recent,
}
