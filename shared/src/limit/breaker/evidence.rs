//! What opened a breaker.

use super::{BreakerLimiter, CallCounts};
use crate::protocol::Evidence;

impl BreakerLimiter {
    /// It is empty if an edit has since raised the threshold that was passed.
    pub fn evidence(&self) -> Evidence {
        let Some(CallCounts { calls, errors, slow }) = self.circuit.lock().opened_by else {
            return Evidence::default();
        };
        let percent = |bad: u64| bad as f64 * 100.0 / calls.max(1) as f64;
        let measures = [
            ("error_count", errors as f64, self.limit.error_count.map(|count| count as f64)),
            ("error_percent", percent(errors), self.limit.error_percent.map(|it| it.0)),
            ("slow_percent", percent(slow), self.limit.slow_percent.map(|it| it.0)),
        ];
        let passed = measures.into_iter().find(|(field, measured, threshold)| {
            let is_all = *field != "error_count" && *measured == 100.0;
            threshold.is_some_and(|threshold| is_all || *measured > threshold)
        });
        passed.map_or_else(Evidence::default, |(field, measured, threshold)| Evidence {
            field: Some(field.to_owned()),
            measured: Some(measured),
            threshold,
            ..Evidence::default()
        })
    }
}
