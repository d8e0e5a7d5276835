//! Importing rules files: a preview of what would change, and then exactly that change.
//!
//! The files travel in the form, so the console holds nothing between the steps that a restart or
//! a long pause could lose.

mod merge;
mod review;
mod submission;

use askama::Template;
use axum::extract::Multipart;
use axum::http::StatusCode;
use axum::response::Redirect;
use tidegate_shared::file::MAX_FILE_BYTES;

use self::merge::Merged;
use self::review::{Review, outcome};
pub use self::submission::MAX_FORM_BYTES;
use self::submission::Submission;
use crate::apps::commands::{self, ApplyOptions};
use crate::apps::queries::{self, MachineView};
use crate::blocking::{APPLIES, BlockingPool, FILES};
use crate::convert::{Effect, Note};
use crate::model::error::{Error, Result};
use crate::web::digests::plan_for;
use crate::web::pages::layout::{
    Failure, Flash, Frame, Page, Tab, count, machine_names, names, render_as,
};
use crate::web::pages::session::PageRequest;

/// The most faults, or notes of one kind, that a page lists.
const MAX_LISTED: usize = 1_000;

#[derive(Template, Default)]
#[template(path = "import.html")]
struct ImportPage {
    frame: Frame,
    status: StatusCode,
    sent: Submission,
    machines: Vec<MachineView>,
    merged: Merged,
    review: Option<Review>,
    /// Why a press of "Apply" stored nothing.
    refusal: Option<String>,
}

pub async fn open(request: PageRequest) -> Page {
    ImportPage::new(&request, Submission::default())?.show()
}

/// Where a login returns to, if the session ended before "Apply".
pub async fn reopen(request: PageRequest) -> Result<Redirect, Failure> {
    Ok(Redirect::to(&url(request.hub()?.name())))
}

pub async fn preview(request: PageRequest, form: Multipart) -> Page {
    ImportPage::read(&request, form, &FILES).await?.preview(request).await
}

pub async fn apply(request: PageRequest, form: Multipart) -> Page {
    let mut page = ImportPage::read(&request, form, &APPLIES).await?;
    let Merged { file, left_out, faults, .. } = &page.merged;
    if faults.is_empty() {
        let Submission { prune, force, seen, .. } = &page.sent;
        let options =
            ApplyOptions { prune: *prune, force: *force, by_hand: true, seen: Some(seen.clone()) };
        match commands::apply(&request.hub()?, request.actor(), file.clone(), options).await {
            Ok(applied) => {
                let message = outcome(&applied.plan, *left_out);
                let flash = Flash::delivered(message, applied.delivery);
                return request.redirect(&Tab::Rules.url(&request.app), flash);
            }
            Err(error) => (page.status, page.refusal) = (error.status(), Some(error.to_string())),
        }
    }
    page.preview(request).await
}

fn url(app: &str) -> String {
    format!("/apps/{app}/import")
}

impl ImportPage {
    fn new(request: &PageRequest, sent: Submission) -> Result<Self> {
        let machines = queries::machines(&request.hub()?);
        let frame = Frame { live_url: url(&request.app), ..request.frame(Tab::Rules) };
        Ok(Self { frame, sent, machines, ..Self::default() })
    }

    async fn read(
        request: &PageRequest,
        form: Multipart,
        pool: &'static BlockingPool,
    ) -> Result<Self, Failure> {
        let page = Self::new(request, Submission::read(form).await?)?;
        Ok(pool.run(move || Self { merged: Merged::of(&page.sent), ..page }).await?)
    }

    async fn preview(mut self, request: PageRequest) -> Page {
        let options =
            ApplyOptions { prune: self.sent.prune, by_hand: true, ..ApplyOptions::default() };
        let review = move || {
            let Merged { file, faults, .. } = &mut self.merged;
            let plan = || plan_for(&request.user.access, &request.hub()?, file, options);
            match faults.is_empty().then(plan) {
                None => {}
                Some(Ok(plan)) => self.review = Some(Review::of(&plan, &self.sent)),
                Some(Err(Error::Invalid(problems))) => {
                    faults.extend(problems.all().iter().map(ToString::to_string));
                }
                Some(Err(error)) => faults.push(error.to_string()),
            }
            self.show()
        };
        FILES.run(review).await?
    }

    fn show(&self) -> Page {
        let is_sound = self.merged.faults.is_empty();
        render_as(if is_sound { self.status } else { StatusCode::UNPROCESSABLE_ENTITY }, self)
    }

    fn noted(&self, effect: &Effect) -> Vec<&Note> {
        self.merged.notes.iter().filter(|note| note.effect == *effect).collect()
    }

    fn offline(&self) -> Vec<&String> {
        self.machines.iter().filter(|it| !it.online).map(|it| &it.name).collect()
    }
}
