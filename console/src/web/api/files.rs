//! Rules files: export, diff and apply.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tidegate_shared::file::{Faults, Format, LabelSettings, RulesFile};
use tidegate_shared::rule::CallType;
use utoipa::{IntoParams, ToSchema};

use super::error::{ApiError, Result};
use super::extract::{WithQuery, whole_body};
use super::shapes::Answers;
use crate::apps::commands::{self, ApplyOptions, Plan, PlanItem, Verb};
use crate::blocking::{APPLIES, FILES};
use crate::web::digests::plan_for;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// `json` by default.
    #[serde(default)]
    #[param(inline)]
    format: FileFormat,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FileFormat {
    #[default]
    Json,
    Yaml,
}

/// Export an app's rules and behaviours as a rules file
#[utoipa::path(get, path = "/apps/{app}/export", params(ExportQuery),
    responses((status = OK, content(
        (crate::schema::RulesFile = "application/json"),
        (crate::schema::RulesFile = "application/yaml")))))]
pub async fn export_file(
    WithQuery(request, query): WithQuery<ExportQuery>,
) -> Result<impl IntoResponse> {
    let (format, media_type) = match query.format {
        FileFormat::Json => (Format::Json, "application/json"),
        FileFormat::Yaml => (Format::Yaml, "application/yaml"),
    };
    let hub = request.hub()?;
    let text = FILES.run(move || commands::export(&hub).write(format)).await?;
    Ok(([(header::CONTENT_TYPE, media_type)], text))
}

/// A query's `true` or `false`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Flag {
    #[default]
    False,
    True,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// Also remove what the file lacks.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    prune: Flag,
}

/// See what applying a rules file, as JSON or YAML, would change
#[utoipa::path(post, path = "/apps/{app}/diff", params(DiffQuery),
    request_body = crate::schema::RulesFile, responses((status = OK, body = FilePlan)))]
pub async fn diff_file(
    WithQuery(request, query): WithQuery<DiffQuery>,
    body: Request,
) -> Result<Response> {
    let options = ApplyOptions { prune: query.prune == Flag::True, ..ApplyOptions::default() };
    let bytes = whole_body(body).await?;
    // In one go, so that no parsed file waits in memory.
    let diff = move || {
        let file = RulesFile::read(&bytes)?;
        let plan = plan_for(&request.user.access, &request.hub()?, &file, options)?;
        Ok(Json(FilePlan::from(plan)).into_response())
    };
    FILES.run(diff).await?
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ApplyQuery {
    /// Also remove what the file lacks.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    prune: Flag,
    /// Also undo edits that were made by hand.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    force: Flag,
    /// The `token` of a diff. Nothing is applied unless the changes are still those.
    seen: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AppliedFile {
    #[serde(flatten)]
    plan: FilePlan,
    #[serde(flatten)]
    answers: Answers,
}

/// Apply a rules file, as JSON or YAML, in one transaction and one push
#[utoipa::path(post, path = "/apps/{app}/apply", params(ApplyQuery),
    request_body = crate::schema::RulesFile, responses((status = OK, body = AppliedFile)))]
pub async fn apply_file(
    WithQuery(request, query): WithQuery<ApplyQuery>,
    body: Request,
) -> Result<Response> {
    let (prune, force) = (query.prune == Flag::True, query.force == Flag::True);
    let options = ApplyOptions { prune, force, by_hand: false, seen: query.seen };
    let bytes = whole_body(body).await?;
    let file = APPLIES.run(move || RulesFile::read(&bytes)).await??;
    let applied = commands::apply(&request.hub()?, request.actor(), file, options).await?;
    let answer = || AppliedFile { plan: applied.plan.into(), answers: applied.delivery.into() };
    Ok(APPLIES.run(|| Json(answer()).into_response()).await?)
}

impl From<Faults> for ApiError {
    fn from(faults: Faults) -> Self {
        let field = faults.all().first().map(|it| it.field.clone()).filter(|it| !it.is_empty());
        let message = format!("The file cannot be used.\n{faults}");
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message).about(field)
    }
}

/// How a file differs from an app.
#[derive(Serialize, ToSchema)]
struct FilePlan {
    /// Whether anything is added, changed or removed.
    changes: bool,
    /// Stands for exactly these changes.
    token: String,
    /// How many rules and behaviours are the same in both.
    same: usize,
    /// Those that are the same are listed only if they have canaries, or settings that stay.
    rules: Vec<FileStep>,
    behaviors: Vec<FileStep>,
}

/// What happens to one rule or behaviour.
#[derive(Serialize, ToSchema)]
struct FileStep {
    name: String,
    verb: Verb,
    /// The file's version in words or, if it has none, the app's.
    sentence: String,
    /// As the app has it: an entry of a file's `rules`, or an action.
    #[schema(value_type = Option<Object>, required)]
    before: Box<RawValue>,
    /// As the file has it.
    #[schema(value_type = Option<Object>, required)]
    after: Box<RawValue>,
    /// Whether the step undoes what someone did by hand, so that it needs `force`.
    by_hand: bool,
    /// The machines that run a canary of the rule.
    canaries: Vec<String>,
    ends_canaries: bool,
    /// Those of `canaries` where it ends, if that is only because of a label setting.
    ends_canaries_on: Vec<String>,
    /// Of the label settings that the step writes: the labels that no known machine has.
    unmatched_labels: Vec<String>,
    /// Label settings that the file does not speak of. They stay for as long as the rule does.
    #[schema(value_type = Vec<crate::schema::LabelSetting>)]
    label_settings: LabelSettings,
    /// Machines' own settings, which stay for as long as the rule does.
    machines: BTreeMap<String, bool>,
}

impl From<Plan> for FilePlan {
    fn from(plan: Plan) -> Self {
        Self {
            changes: plan.changes_anything(),
            same: plan.count(Verb::Same),
            token: plan.token,
            rules: steps(plan.rules, |entry| entry.rule.sentence()),
            behaviors: steps(plan.behaviors, |action| action.in_words(CallType::Web)),
        }
    }
}

fn steps<T: Serialize>(all: Vec<PlanItem<T>>, in_words: fn(&T) -> String) -> Vec<FileStep> {
    let is_news = |step: &PlanItem<T>| {
        step.verb != Verb::Same
            || !step.canaries.is_empty()
            || !step.machines.is_empty()
            || !step.label_settings.is_empty()
    };
    let shown = all.into_iter().filter(is_news).map(|step| FileStep {
        sentence: step.after.as_ref().or(step.before.as_ref()).map(in_words).unwrap_or_default(),
        name: step.name,
        verb: step.verb,
        before: text(&step.before),
        after: text(&step.after),
        by_hand: step.by_hand,
        canaries: step.canaries,
        ends_canaries: step.ends_canaries,
        ends_canaries_on: step.ends_canaries_on,
        unmatched_labels: step.unmatched_labels,
        label_settings: step.label_settings,
        machines: step.machines,
    });
    shown.collect()
}

/// As text, a rule takes a tenth of the memory.
fn text(content: &impl Serialize) -> Box<RawValue> {
    to_raw_value(content).unwrap_or_default()
}
