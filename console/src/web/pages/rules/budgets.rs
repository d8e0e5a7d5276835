//! The card of each cluster budget on a rule's page.

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::{Algorithm, duration_in_words, with_commas};

use crate::apps::queries::{BudgetUsage, RuleView};
use crate::web::pages::layout::widgets::{count, short};
use crate::web::pages::traffic::overview::percent;

const SHOWN_MACHINES: usize = 12;

#[derive(Template)]
#[template(path = "rule/budgets.html")]
pub struct BudgetCards {
    budgets: Vec<BudgetUsage>,
    has_two_keepers: bool,
}

impl HtmlSafe for BudgetCards {}

impl BudgetCards {
    pub fn of(view: &RuleView) -> Self {
        Self { budgets: view.budgets(), has_two_keepers: view.has_two_keepers() }
    }
}

fn span(budget: &BudgetUsage) -> String {
    let period = duration_in_words(budget.rate.period_ms);
    match budget.rate.algorithm {
        Algorithm::FixedWindow if budget.rate.per.is_none() => {
            format!("in this window of {period}")
        }
        _ => format!("in the last {}", period.strip_prefix("1 ").unwrap_or(&period)),
    }
}

fn share(part: &u64, whole: &u64) -> String {
    percent(*part as f64 * 100.0 / (*whole).max(1) as f64)
}
