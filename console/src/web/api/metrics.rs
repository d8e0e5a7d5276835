//! The console's page for Prometheus. Its labels are only the names of apps and stored rules, so
//! neither traffic nor machines that come and go can add a series.

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use tidegate_shared::exposition::Exposition;
use tidegate_shared::protocol::Counts;

use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::queries::AppFigures;

pub(super) async fn page(
    State(console): State<Console>,
    Extension(user): Extension<User>,
) -> impl IntoResponse {
    let hubs = console.apps.hubs(&user.access.apps);
    let text = write(&Vec::from_iter(hubs.iter().map(|hub| hub.read(AppFigures::of))));
    ([(header::CONTENT_TYPE, Exposition::CONTENT_TYPE)], text)
}

fn write(apps: &[AppFigures]) -> String {
    let mut page = Exposition::default();
    page.gauge("tidegate_console_build_info", "The console's release.");
    page.sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);

    page.gauge("tidegate_console_machines", "Known machines, by whether they hold the rules.");
    for app in apps {
        let states =
            [("in_sync", app.in_sync), ("out_of_sync", app.out_of_sync), ("offline", app.offline)];
        for (state, machines) in states {
            page.sample(&[("app", &app.name), ("state", state)], machines);
        }
    }

    page.gauge("tidegate_console_rules", "Stored rules, by whether any machine has them enabled.");
    for app in apps {
        let enabled = app.rules.iter().filter(|rule| rule.enabled).count();
        for (state, rules) in [("enabled", enabled), ("disabled", app.rules.len() - enabled)] {
            page.sample(&[("app", &app.name), ("state", state)], rules);
        }
    }

    page.gauge("tidegate_console_enforcing", "1 while the app's switch is on, and otherwise 0.");
    for app in apps {
        page.sample(&[("app", &app.name)], u8::from(app.enforcing));
    }

    page.counter("tidegate_console_decisions_total", "Decisions that agents have reported.");
    for app in apps {
        for rule in &app.rules {
            let Counts { admitted, refused, would_refuse } = rule.totals;
            let is_known = would_refuse > 0 || !rule.may_refuse_more;
            let outcomes = [("admitted", admitted), ("refused", refused)].into_iter();
            for (outcome, calls) in
                outcomes.chain(is_known.then_some(("would_refuse", would_refuse)))
            {
                let labels = [("app", &*app.name), ("rule", &rule.name), ("outcome", outcome)];
                page.sample(&labels, calls);
            }
        }
    }
    page.finish()
}
