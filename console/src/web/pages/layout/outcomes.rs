//! A rule's counts, as its meters show them.

use tidegate_shared::rule::with_commas;

use crate::fleet::Activity;

/// One of a rule's three outcomes: how often it happens now, and its total.
pub struct OutcomeRate {
    pub label: &'static str,
    pub class: &'static str,
    pub rate: String,
    /// Such as "12 in all".
    pub total: String,
}

impl OutcomeRate {
    pub fn all(activity: &Activity) -> [Self; 3] {
        let Activity { totals, per_second, is_heard, may_refuse_more, .. } = activity;
        let whole = |rate: f64| with_commas(rate.round() as u64);
        let rate = |label, tone, rate: f64, total| Self {
            label,
            class: if rate > 0.0 { tone } else { "zero" },
            rate: match rate {
                _ if !is_heard => "–".to_owned(),
                _ if rate > 0.0 && rate < 0.95 => format!("{rate:.1}"),
                _ => whole(rate),
            },
            total: format!("{} in all", with_commas(total)),
        };
        let mut would =
            rate("Would refuse", "would-refuse", per_second.would_refuse, totals.would_refuse);
        if *may_refuse_more {
            let is_counting = per_second.would_refuse > 0.0;
            would.rate = if is_counting { format!("≥ {}", would.rate) } else { "–".to_owned() };
            would.total = match totals.would_refuse {
                0 => "unknown".to_owned(),
                total => format!("at least {}", with_commas(total)),
            };
        }
        [
            rate("Admitted", "admitted", per_second.admitted, totals.admitted),
            rate("Refused", "refused", per_second.refused, totals.refused),
            would,
        ]
    }
}
